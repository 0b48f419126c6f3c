"""Writes audio, labels and plots."""
