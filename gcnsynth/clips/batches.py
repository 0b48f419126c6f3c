"""Batches, made ahead of their consumer by other processes.

Several workers make scores, labels and new pianos, which is Python's work. One player holds the
pool of pianos and the device: on a graphics card, launches overlap only if one process makes them.
The consumer's process only passes bytes along, so its GIL stays free for training.
"""

import pickle
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from itertools import chain, islice, repeat

import numpy as np
from numpy.typing import NDArray

from gcnsynth.batch.variation import variation_seed
from gcnsynth.clips.pieces import LabelledPiece
from gcnsynth.clips.playing import (
    Clip,
    Crop,
    LabelArrays,
    Recipe,
    labels_of,
    score_of,
    stacked,
    tables_of,
)
from gcnsynth.engine.render import render_many
from gcnsynth.engine.scheduler import shares_launches
from gcnsynth.system.workers import in_turn, workers
from gcnsynth.tables import Audio, Tables

# The pool has shares, which batches use in turn. A share belongs to one worker, so no piano is
# built twice, and the number of workers has no say in the result.
_SHARES, _SLOTS = 8, 16
_USES = 64  # clips that a piano plays before a new one takes its slot
_BEHIND = 6  # batches that are on the device while the player hands one over

Task = list[tuple[int, Crop]]  # each with the slot of its piano
Pickled = NDArray[np.uint8]

# These processes serve one generator, and keep its state from call to call.
_built: dict[int, tuple[int, Tables]] = {}  # a worker's slots: the seed, and what scores read
_pool: dict[int, Tables] = {}  # the player's
_under_way = deque[list[Future[Audio]]]()


def batches(
    recipe: Recipe, seed: int, places: Iterator[tuple[LabelledPiece, int]], size: int, most: int
) -> Generator[Clip, None, None]:
    """Clips of these pieces and starts, `size` at a time, from so many workers at `most`."""
    count = max(each for each in range(1, _SHARES + 1) if each <= most and _SHARES % each == 0)
    labels = deque[LabelArrays]()

    def scores(prepared: Iterable[tuple[Pickled, LabelArrays]]) -> Iterator[Pickled]:
        for pickled, own in prepared:
            labels.append(own)
            yield pickled

    with workers(1 + count, __name__) as (player, *others):
        sliced = player.call(shares_launches, recipe.sound.backend)
        tasks = _tasks(places, size, seed, bool(recipe.strength))
        prepared = in_turn(partial(_prepare, recipe, sliced), tasks, others)
        ended = chain(scores(prepared), repeat(None, _BEHIND))
        for audio in in_turn(partial(_exchange, recipe.mono), ended, [player]):
            if audio is not None:
                yield Clip(audio, *labels.popleft())


def _tasks(
    places: Iterator[tuple[LabelledPiece, int]], size: int, seed: int, varied: bool
) -> Iterator[Task]:
    """A share's slots play in turn, and get their new pianos one by one."""
    for number, batch in enumerate(iter(lambda: list(islice(places, size)), [])):
        task, (turn, share) = [], divmod(number, _SHARES)
        for played, place in enumerate(batch, turn * size):
            slot = share * _SLOTS + played % _SLOTS
            generation = (played + played % _SLOTS * _USES) // (_SLOTS * _USES)
            piano = variation_seed(seed, f"slot {slot}, piano {generation}")
            task.append((slot, Crop(*place, piano)) if varied else (0, Crop(*place, 0)))
        yield task


def _prepare(recipe: Recipe, sliced: bool, task: Task) -> tuple[Pickled, LabelArrays]:
    """In a worker. Only the first score of a piano brings its tables along."""
    scores = []
    for slot, crop in task:
        new = None
        if slot not in _built or _built[slot][0] != crop.piano:
            new = tables_of(recipe, crop)
            _built[slot] = crop.piano, new.for_scores()
        score = score_of(recipe, crop, _built[slot][1])
        if sliced:
            score.work_ahead()
        del score.tables
        scores.append((slot, new, score))
    pickled = np.frombuffer(pickle.dumps(scores, 5), np.uint8)
    return pickled, labels_of(recipe, [crop for _, crop in task])


def _exchange(mono: bool, pickled: Pickled | None) -> Audio | None:
    """In the player: start a batch, if one is left, and return an earlier one once it is due."""
    if pickled is not None:
        scores = []
        for slot, new, score in pickle.loads(pickled.data):
            score.tables = _pool[slot] = new or _pool[slot]
            scores.append(score)
        _under_way.append(render_many(scores, mono=mono))
    due = len(_under_way) > (0 if pickled is None else _BEHIND)
    return stacked(_under_way.popleft()) if due else None
