"""The `gcnsynth` command: thin commands over the library."""
