"""Sound cards (`audio`), MIDI ports (`ports`), and the playing that joins them."""
