"""Labelled clips on the fly, for training."""
