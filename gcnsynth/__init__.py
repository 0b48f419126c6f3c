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
from gcnsynth.midi import Note
from gcnsynth.offline.array import render
from gcnsynth.preset import Preset
from gcnsynth.synth import Synth

__all__ = [
    "BackendError",
    "DeviceError",
    "GcnsynthError",
    "GcnsynthWarning",
    "MidiError",
    "Note",
    "OptionError",
    "OutputError",
    "Preset",
    "PresetError",
    "Synth",
    "render",
]
