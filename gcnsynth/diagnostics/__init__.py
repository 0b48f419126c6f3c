"""Measures and tests a device, for `gcnsynth bench` and `gcnsynth doctor`."""
