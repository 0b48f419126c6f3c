"""A physically modelled piano."""

from importlib import import_module
from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from gcnsynth.api import labels, render, save_labels
    from gcnsynth.clips.dataset import Clips
    from gcnsynth.clips.playing import Clip
    from gcnsynth.engine.synth import Synth
    from gcnsynth.midi import Note, Pedal
    from gcnsynth.preset import Preset
else:
    # These load on first use, so that the command can set NumPy up before NumPy loads.
    _HOMES = {
        "Clip": "clips.playing",
        "Clips": "clips.dataset",
        "Note": "midi",
        "Pedal": "midi",
        "labels": "api",
        "render": "api",
        "save_labels": "api",
        "Preset": "preset",
        "Synth": "engine.synth",
    }

    def __getattr__(name: str) -> object:
        if name in ("midi", "preset"):
            return import_module(f"gcnsynth.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'gcnsynth' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"gcnsynth.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "BackendError",
    "Clip",
    "Clips",
    "DeviceError",
    "GcnsynthError",
    "GcnsynthWarning",
    "MidiError",
    "Note",
    "OptionError",
    "OutputError",
    "Pedal",
    "Preset",
    "PresetError",
    "Synth",
    "labels",
    "render",
    "save_labels",
]
