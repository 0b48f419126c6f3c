"""Recorded notes as they come, into a table of their features. `reading.load` does it."""
