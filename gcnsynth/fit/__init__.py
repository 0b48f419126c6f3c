"""Recorded notes in, a preset out. `search.fit` does it, and `analysis.score` judges it."""
