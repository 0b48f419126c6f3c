"""Sound cards and keyboards. docs/live.md shows which process does what."""
