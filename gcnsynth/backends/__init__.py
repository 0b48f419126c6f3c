"""Tables and events in, audio out, behind one small interface."""
