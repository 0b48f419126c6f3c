"""A physically modelled piano."""

from gcnsynth.errors import (
    BackendError,
    DeviceError,
    GcnsynthError,
    GcnsynthWarning,
    MidiError,
    OptionError,
    OutputError,
    PresetError,
)
from gcnsynth.synth import Synth

__all__ = [
    "BackendError",
    "DeviceError",
    "GcnsynthError",
    "GcnsynthWarning",
    "MidiError",
    "OptionError",
    "OutputError",
    "PresetError",
    "Synth",
]
