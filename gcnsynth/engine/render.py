"""Scores in, arrays out."""

import functools
import threading
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np

from gcnsynth.backends.forks import refuse_forked_child
from gcnsynth.engine.rendering import Rendering
from gcnsynth.engine.scheduler import shares_launches, start_together
from gcnsynth.engine.score import Score
from gcnsynth.errors import OptionError
from gcnsynth.system.process import cores
from gcnsynth.system.threads import Pool, helpers, in_parts
from gcnsynth.tables import Audio

_SPARE_S = 60  # for an open tail; pages that stay untouched cost nothing
_PAGE_FLOATS = 1024

_readers = threading.Semaphore(6)  # keep up with a card; more would only fight over the GIL


def to_array(score: Score, name: str, *, mono: bool = False) -> Audio:
    """All of a score's audio. `name` is what errors call it."""
    with Rendering(score, mono=mono) as rendering:
        try:
            return _gather(rendering)
        except MemoryError:
            gigabytes = rendering.frames * rendering.channels * 4 / 1e9
            raise OptionError(
                f"{name}: {rendering.frames / rendering.rate / 60:.0f} minutes of audio "
                f"take {gigabytes:.1f} GB, which do not fit in memory: take a "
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
    in_order_of_ending = sorted(range(len(scores)), key=lambda n: scores[n].end - scores[n].begin)
    futures = {n: _threads().submit(_gather_once_played, renderings[n]) for n in in_order_of_ending}
    return [futures[n] for n in range(len(scores))]


@functools.cache
def _threads() -> Pool:
    return Pool(cores(), "gcnsynth-render")


def _gather_and_close(rendering: Rendering) -> Audio:
    with rendering:
        return _gather(rendering)


def _gather_once_played(rendering: Rendering) -> Audio:
    rendering.stream.wait()
    with _readers:
        return _gather_and_close(rendering)


def _gather(rendering: Rendering) -> Audio:
    spare = _SPARE_S * rendering.rate if rendering.open_ended else 0
    audio = np.empty((rendering.frames + spare, rendering.channels), np.float32)
    if urgent := rendering.stream.urgent:  # The pages are faulted in while the slices are made.
        pages = audio.reshape(-1)[: rendering.frames * rendering.channels : _PAGE_FLOATS]
        faulted = helpers().submit(np.copyto, pages, 0)
        start_together([rendering.stream])
        faulted.result()
    filled = 0
    for chunk in rendering:
        end = filled + len(chunk)
        if end > len(audio):
            audio.resize((end + spare, rendering.channels), refcheck=False)
        if urgent:
            in_parts(np.copyto, audio[filled:end], chunk)
        else:
            audio[filled:end] = chunk
        filled = end
    audio.resize((filled, rendering.channels), refcheck=False)  # in place
    return audio
