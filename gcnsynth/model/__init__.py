"""Turns a preset into tables. Plain NumPy, at set-up only."""
