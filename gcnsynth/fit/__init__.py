"""Recorded notes in, a preset out. `search.fit` does it, and `score.compare` judges it."""
