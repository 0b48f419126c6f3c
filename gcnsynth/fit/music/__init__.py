"""Fits a preset to recordings of music and their MIDI. docs/dev/fit-music.md has the method."""
