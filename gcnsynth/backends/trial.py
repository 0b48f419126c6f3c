"""A short trial of an engine against the float64 model, on a made-up instrument.

It has each kind of task once or twice, all about equally loud, and a room that answers within a
few blocks. In a real piano, a fault in a quiet part would hide for seconds under the strings.
"""

import functools
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from gcnsynth import layout
from gcnsynth.backends.interface import Engine, Slice
from gcnsynth.backends.model64 import Model64
from gcnsynth.layout import BLOCK, CHANNELS, TILE
from gcnsynth.tables import MODE_LABEL, TOUCH, Audio, Records, Tables

AGREEMENT_DB = -70.0
JOBS = 1, 2, 1, 32  # blocks: as live, and then enough for all cores and for a search for dead modes
SEGMENT = 6  # so that the last job goes round the bus

_STRIDE, _RING = 4, 1024
_STRING, _FORCE, _SQUARE, _NOISE, _STRUCK, _SHORT, _MIX, _SLOW, _LATE, _ROWS = range(
    layout.FIXED_ROWS, layout.FIXED_ROWS + 10
)
_EVENTS = np.array(
    [
        (0, layout.CHANNEL_KEY, 1, 1, 0),
        (0, layout.CHANNEL_KEY + 1, 0, 1, 0.2),
        (0, layout.CHANNEL_NOISE, 1, 0, 0.05),
        (0, CHANNELS, 5, 0.08, 100),
        (3, layout.CHANNEL_SHIFT, 0, 1, 0.2),
        (9, CHANNELS, 40, 0.05, 100),
        (16, layout.CHANNEL_SUSTAIN, 0.5, 0, 0.1),
        (20, layout.CHANNEL_KEY, 0, 0, 0.1),
    ],
    layout.EVENT,
)
SLICE = Slice(0, sum(JOBS), _EVENTS)


def error_db(audio: Audio, reference: Audio) -> float:
    """How far one recording is from another. It is not a number if any sample is not."""
    with np.errstate(all="ignore"):
        error, level = (np.sum(np.square(x, dtype=float)) for x in (audio - reference, reference))
        return float(max(10 * np.log10(error / level), -200.0))


def fault(audio: Audio) -> str | None:
    """What is wrong with the trial's sound, if anything."""
    off_db = error_db(audio, _reference())
    if off_db < AGREEMENT_DB:
        return None
    if np.isnan(off_db):
        return "it computes samples that are not numbers"
    return f"it computes wrong samples, {off_db:.0f} dB off where {AGREEMENT_DB:.0f} is allowed"


def play(engine: Engine) -> Audio:
    """The trial's sound, from a new engine for `tables`."""
    chunks = []
    for first, blocks in zip(accumulate(JOBS, initial=0), JOBS, strict=False):
        due = (_EVENTS["block"] >= first) & (_EVENTS["block"] < first + blocks)
        engine.submit(first, blocks, _EVENTS[due].tobytes())
        chunks.append(engine.collect().copy())
    return np.concatenate(chunks)


@functools.cache
def _reference() -> Audio:
    return play(Model64(tables()))


@functools.cache
def tables() -> Tables:
    """The instrument. Weights bring each row to about the level of the others."""
    rng = np.random.default_rng(0)
    tasks, terms, tiles = list[Records](), list[tuple[int, float]](), list[Records]()

    def add(
        kind: int, stage: int, row: int, inputs: Sequence[tuple[int, float]], **fields: float
    ) -> None:
        task = np.zeros(1, layout.TASK)
        task["floor"] = layout.CHANNEL_BODY_FLOOR  # which stays at zero
        places = {"first_term": len(terms), "terms": len(inputs), "first_tile": len(tiles)}
        for name, value in ({"kind": kind, "stage": stage, "row": row} | places | fields).items():
            task[name] = value
        tasks.append(task)
        terms.extend(inputs)
        modes = int(task["modes"][0])
        tiles.extend(_tile(rng, modes - first) for first in range(0, modes, TILE))

    felt = {"recoil": 6e-5, "exponent": 1.3, "hysteresis": 3, "slack": 2e-3, "give": 0.5}
    add(layout.KIND_CONTROL, 0, 0, [])
    strike = [(layout.ROW_STRIKE, 1)]
    add(layout.KIND_HAMMER, 1, _STRING, strike, modes=layout.HAMMER_MODES, phantom=1, **felt)
    add(layout.KIND_RESONANT, 1, _NOISE, [(layout.ROW_NOISE, 2e3)], modes=16)
    add(layout.KIND_STRUCK, 2, _STRUCK, [(_FORCE, 1)], modes=layout.BANK_MODES)
    add(layout.KIND_STRUCK, 2, _SHORT, [(_SQUARE, 500)], modes=150)
    mixed = [(_STRING, 1), (_NOISE, 1), (_STRUCK, 1), (_SHORT, 1)]
    for part in range(2):
        add(layout.KIND_MIX, 3, _MIX, mixed, part=part, parts=2)
    add(layout.KIND_RESONANT, 4, _SLOW, [(_MIX, 500)], modes=200, resampler=1)
    taps = [(0, 1), (70, 0.5), (301, -0.5)]
    delay = {"terms": 2, "taps": len(taps), "length": _RING, "history": layout.RESAMPLER_HISTORY}
    add(layout.KIND_DELAY, 5, _LATE, [(_MIX, 1), (_SLOW, 1), *taps], **delay)
    add(layout.KIND_OUTPUT, 6, 0, [(_LATE, 1), (_SLOW, 1), (_LATE, -1), (_MIX, 1)], terms=2)

    resamplers = np.zeros(2, layout.RESAMPLER)
    resamplers["stride"] = 1, _STRIDE
    resamplers["down"][1] = resamplers["up"][1, BLOCK : 2 * BLOCK] = np.hanning(BLOCK) / 16
    return Tables(
        rate=48000,
        rows=_ROWS,
        history=layout.RESAMPLER_HISTORY + _RING + BLOCK,
        tasks=np.concatenate(tasks),
        terms=np.array(terms, layout.TERM),
        tiles=np.concatenate(tiles),
        resamplers=resamplers,
        noise=rng.uniform(-1, 1, layout.NOISE_SAMPLES).astype(np.float32),
        room=_room(rng),
        touch=np.zeros((), TOUCH),
        labels=np.zeros(len(tiles), MODE_LABEL),
    )


def _tile(rng: np.random.Generator, modes: int) -> Records:
    tile = np.zeros(1, layout.MODE_TILE)
    angle, radius = rng.uniform(0.03, 0.5, TILE), rng.uniform(0.997, 0.9995, TILE)
    tile["keep"] = 2 * radius * np.cos(angle) - 1
    tile["spring"] = radius**2 - tile["keep"]
    tile["damping"] = 0.002
    tile["damper"] = layout.CHANNEL_KEY + np.arange(TILE) // layout.DAMPER_MODES % 2
    used = np.arange(TILE) < modes
    for name in "push_x", "push_y", "shift_x", "shift_y":
        tile[name] = 1e-5 * rng.uniform(0, 1, TILE) * used * (angle if name.endswith("y") else 1)
    tile["read_x"], tile["read_y"] = rng.uniform(0, 1, (2, TILE))
    return tile


def _room(rng: np.random.Generator) -> Records:
    room = np.zeros((), layout.ROOM)
    room["length"], room["spacing"] = _RING, 1
    room["delay"] = rng.integers(4 * BLOCK, 8 * BLOCK, layout.ROOM_LINES)
    room["taps"] = np.tile([0.1, 0.03, 0.01, 0.005], layout.ROOM_LINES)
    room["feed"], room["left"], room["right"] = rng.uniform(-1, 1, (3, layout.ROOM_LINES))
    return room
