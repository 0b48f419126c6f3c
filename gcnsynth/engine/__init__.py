"""`Synth` and `render`: MIDI messages in, finished audio out, on any back end."""
