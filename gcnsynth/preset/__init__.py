"""Instrument settings: frozen, validated, in physical units."""

from gcnsynth.preset.fields import Curve
from gcnsynth.preset.files import DEFAULT, PresetSource, dump, load, names, parse_setting
from gcnsynth.preset.schema import Preset

__all__ = ["DEFAULT", "Curve", "Preset", "PresetSource", "dump", "load", "names", "parse_setting"]
