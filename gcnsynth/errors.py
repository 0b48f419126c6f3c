"""The package's own errors. Each message is one line that names the cause."""


class GcnsynthError(Exception):
    """Base of every error that gcnsynth raises on purpose."""


class OptionError(GcnsynthError, ValueError):
    """An argument is out of range, or does not go with another."""


class MidiError(GcnsynthError):
    """MIDI input cannot be played."""


class PresetError(GcnsynthError):
    """A preset, a setting or a tuning file is wrong."""


class FitError(GcnsynthError):
    """Recorded notes, or their table, cannot be used."""


class BackendError(GcnsynthError):
    """A compute back end is missing, or has failed."""


class OutputError(GcnsynthError):
    """An output file cannot be written."""


class DeviceError(GcnsynthError):
    """A sound card or MIDI port is missing, or has failed."""


class GcnsynthWarning(UserWarning):
    """The music plays, but not all of it as written."""
