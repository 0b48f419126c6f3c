"""Processes, rings and clocks, for work that must not be late."""
