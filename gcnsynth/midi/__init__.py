"""MIDI files and note lists -> timed piano messages. The rules are in docs/midi.md."""

from gcnsynth.midi.loader import MIDI_SUFFIXES, LoadOptions, Source, inspect, load
from gcnsynth.midi.objects import Note, Pedal
from gcnsynth.midi.performance import (
    MAX_BYTES,
    MAX_CHUNKS,
    MAX_EVENTS,
    MAX_SECONDS,
    MAX_SET_UP_MESSAGES,
    Performance,
)
from gcnsynth.midi.text import plain_text

__all__ = [
    "MAX_BYTES",
    "MAX_CHUNKS",
    "MAX_EVENTS",
    "MAX_SECONDS",
    "MAX_SET_UP_MESSAGES",
    "MIDI_SUFFIXES",
    "LoadOptions",
    "Note",
    "Pedal",
    "Performance",
    "Source",
    "inspect",
    "load",
    "plain_text",
]
