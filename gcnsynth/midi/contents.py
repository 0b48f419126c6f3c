"""What a file holds, track by track, and the names of the General MIDI instruments."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsynth.midi.performance import Recording
from gcnsynth.midi.protocol import CHANNEL_COUNT, CONTROL_CHANGE, KIND_MASK, NOTE_ON, PEDAL_NAMES
from gcnsynth.midi.set_up import follow_set_up
from gcnsynth.midi.text import decode_text

PIANOS = 8  # the first so many programs

_FAMILIES = (
    "grand piano, bright piano, electric grand, honky-tonk piano, electric piano 1, "
    "electric piano 2, harpsichord, clavinet",
    "celesta, glockenspiel, music box, vibraphone, marimba, xylophone, tubular bells, dulcimer",
    "drawbar organ, percussive organ, rock organ, church organ, reed organ, accordion, harmonica, "
    "tango accordion",
    "nylon guitar, steel guitar, jazz guitar, clean guitar, muted guitar, overdriven guitar, "
    "distortion guitar, guitar harmonics",
    "acoustic bass, fingered bass, picked bass, fretless bass, slap bass 1, slap bass 2, "
    "synth bass 1, synth bass 2",
    "violin, viola, cello, contrabass, tremolo strings, pizzicato strings, harp, timpani",
    "strings 1, strings 2, synth strings 1, synth strings 2, choir aahs, voice oohs, synth voice, "
    "orchestra hit",
    "trumpet, trombone, tuba, muted trumpet, French horn, brass section, synth brass 1, "
    "synth brass 2",
    "soprano sax, alto sax, tenor sax, baritone sax, oboe, English horn, bassoon, clarinet",
    "piccolo, flute, recorder, pan flute, blown bottle, shakuhachi, whistle, ocarina",
    "square lead, sawtooth lead, calliope lead, chiff lead, charang lead, voice lead, fifths lead, "
    "bass and lead",
    "new age pad, warm pad, polysynth pad, choir pad, bowed pad, metallic pad, halo pad, sweep pad",
    "rain, soundtrack, crystal, atmosphere, brightness, goblins, echoes, sci-fi",
    "sitar, banjo, shamisen, koto, kalimba, bagpipe, fiddle, shanai",
    "tinkle bell, agogo, steel drums, woodblock, taiko drum, melodic tom, synth drum, "
    "reverse cymbal",
    "fret noise, breath noise, seashore, bird tweet, telephone, helicopter, applause, gunshot",
)
INSTRUMENTS = (*", ".join(_FAMILIES).split(", "), "drums")
"""By program, with `DRUMS` last."""


class Part(NamedTuple):
    """What one track plays on one channel."""

    port: str
    channel: int
    instruments: tuple[str, ...]
    notes: int
    keys: tuple[int, int] | None
    """The lowest and the highest, as written."""
    pedals: dict[str, int]
    """The number of messages for each pedal that is ever pressed."""


class Track(NamedTuple):
    """A track, with those of its channels that have notes or pedals."""

    name: str
    parts: list[Part]


def list_tracks(recording: Recording) -> list[Track]:
    """Describe each track."""
    programs = follow_set_up(recording).programs
    tracks = [Track(decode_text(name), []) for name in recording.track_names]
    for rows in _groups(recording.tracks.astype(np.int64) << 16 | recording.parts):
        status, number, value = recording.messages[rows].T
        strikes, controls = status & KIND_MASK == NOTE_ON, status & KIND_MASK == CONTROL_CHANGE
        keys = number[strikes]
        moves = {name: value[controls & (number == n)] for n, name in PEDAL_NAMES.items()}
        port, channel = divmod(int(recording.parts[rows[0]]), CHANNEL_COUNT)
        part = Part(
            decode_text(recording.ports[port]),
            channel + 1,
            tuple(INSTRUMENTS[p] for p in dict.fromkeys(programs[rows[strikes]].tolist())),
            len(keys),
            (int(keys.min()), int(keys.max())) if len(keys) else None,
            {name: len(values) for name, values in moves.items() if values.any()},
        )
        if part.notes or part.pedals:
            tracks[recording.tracks[rows[0]]].parts.append(part)
    return tracks


def _groups(labels: NDArray[np.int64]) -> Iterator[NDArray[np.intp]]:
    """The rows that have each label."""
    order = np.argsort(labels, kind="stable")
    if len(order):
        yield from np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
