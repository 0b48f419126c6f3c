"""`gcnsynth live`: a session, with one process for MIDI and one for audio."""
