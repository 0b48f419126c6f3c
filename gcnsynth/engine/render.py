"""MIDI in, one array out."""

import functools
import warnings
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Unpack

import numpy as np

from gcnsynth import midi
from gcnsynth.backends.forks import refuse_forked_child
from gcnsynth.engine.options import Sound, SoundOptions, names_a_tuning
from gcnsynth.engine.rendering import Rendering
from gcnsynth.engine.scheduler import shares_launches, start_together
from gcnsynth.engine.score import Score
from gcnsynth.engine.span import Span
from gcnsynth.errors import GcnsynthWarning, OptionError
from gcnsynth.system.process import cores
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
    with Rendering(Score(performance, sound, span)) as rendering:
        try:
            return _gather(rendering)
        except MemoryError:
            raise OptionError(
                f"{performance.name}: {rendering.frames / sound.rate / 60:.0f} minutes of audio "
                f"take {rendering.frames * 8 / 1e9:.1f} GB, which do not fit in memory: take a "
                "part with start and duration, or write a file with `gcnsynth render`"
            ) from None


def render_many(scores: Sequence[Score], *, mono: bool = False) -> list[Future[Audio]]:
    """Start short scores that have one back end, without waiting. Each has its own piano.

    On a graphics card they share launches, and on a CPU each gets a core. Either way a score has
    the same samples in any company.
    """
    refuse_forked_child()
    opened = functools.partial(Rendering, mono=mono, throughput=True)
    if not (scores and shares_launches(scores[0].sound.backend)):
        return [_threads().submit(lambda s: _gather_and_close(opened(s)), s) for s in scores]
    renderings = list(map(opened, scores))
    start_together([each.stream for each in renderings])
    return [_threads().submit(_gather_and_close, each) for each in renderings]


@functools.cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), "gcnsynth-render")


def _gather_and_close(rendering: Rendering) -> Audio:
    with rendering:
        return _gather(rendering)


def _gather(rendering: Rendering) -> Audio:
    spare = _SPARE_S * rendering.rate if rendering.open_ended else 0
    audio = np.empty((rendering.frames + spare, rendering.channels), np.float32)
    filled = 0
    for chunk in rendering:
        end = filled + len(chunk)
        if end > len(audio):
            audio.resize((end + spare, rendering.channels), refcheck=False)
        audio[filled:end] = chunk
        filled = end
    audio.resize((filled, rendering.channels), refcheck=False)  # in place
    return audio
