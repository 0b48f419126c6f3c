"""MIDI in, one array out."""

import warnings
from collections.abc import Collection
from typing import Unpack

import numpy as np

from gcnsynth import midi
from gcnsynth.backends.forks import refuse_forked_child
from gcnsynth.engine.options import Sound, SoundOptions, names_a_tuning
from gcnsynth.engine.rendering import Rendering, Span
from gcnsynth.errors import GcnsynthWarning, OptionError
from gcnsynth.tables import Audio

_SPARE_S = 60  # for an open tail; pages that stay untouched cost nothing


def render(
    source: midi.Source,
    *,
    start: float = 0.0,
    duration: float | None = None,
    tail: float | None = None,
    speed: float = 1.0,
    transpose: int = 0,
    channels: Collection[int] | None = None,
    tracks: Collection[int] | None = None,
    **options: Unpack[SoundOptions],
) -> Audio:
    """Play a path, bytes, a binary stream, a `mido.MidiFile` or a list of notes.

    Returns float32 of shape (frames, 2). `start`, `duration` and `tail` are seconds; without a
    `tail` the audio ends when the sound has died. The other options are those of `Synth`:
    `preset`, `settings`, `seed`, `mics`, `rate`, `dry`, `gain` and `backend`.

    Prints nothing, and any thread may call it. Damage in the file gives a `GcnsynthWarning`, and
    what cannot be played raises a `GcnsynthError`.
    """
    refuse_forked_child()
    sound, span = Sound(**options), Span(start, duration, tail)
    performance = midi.load(
        source,
        channels=channels,
        tracks=tracks,
        speed=speed,
        transpose=transpose,
        retune=not names_a_tuning(sound.settings),
    )
    for line in performance.warnings:
        warnings.warn(f"{performance.name}: {line}", GcnsynthWarning, stacklevel=2)
    with Rendering(performance, sound, span) as rendering:
        try:
            return _gather(rendering, _SPARE_S * sound.rate if tail is None else 0)
        except MemoryError:
            raise OptionError(
                f"{performance.name}: {rendering.frames / sound.rate / 60:.0f} minutes of audio "
                f"take {rendering.frames * 8 / 1e9:.1f} GB, which do not fit in memory: take a "
                "part with start and duration, or write a file with `gcnsynth render`"
            ) from None


def _gather(rendering: Rendering, spare: int) -> Audio:
    audio = np.empty((rendering.frames + spare, 2), np.float32)
    filled = 0
    for chunk in rendering:
        end = filled + len(chunk)
        if end > len(audio):
            audio.resize((end + spare, 2), refcheck=False)
        audio[filled:end] = chunk
        filled = end
    audio.resize((filled, 2), refcheck=False)  # in place
    return audio
