"""How much of its past a moment of music needs.

A string forgets once its damper has closed, and the room within seconds. So the energy that each
strike can have left at that moment follows from the dampers' history, and the oldest strikes are
dropped for as long as theirs adds up to nothing beside the music.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsynth.layout import BLOCK, CHANNEL_KEY, CHANNEL_SUSTAIN, KEYS
from gcnsynth.tables import Records

# Bounds on what is dropped, beside the music. A span is heard for itself, and a cut in a whole.
SPAN_DB, CUT_DB = -82.0, -75.0

_SYMPATHY_DB = 35.0  # what a note loses, at least, on its way into other strings
# The part of such a bound that the room must have taken from a pedal's or damper's noise.
_NOISE_SHARE = 0.62
_NEAR_S = -0.5, 4.0  # the strikes around a moment that set the music's level
_OVERESTIMATE_DB = 25.0  # of the bound, at most; where nothing is struck, the bound sets the level
# The dampers' history is worked out in so many cells, each of at least and at most so many blocks.
_CELLS, _CELL_BLOCKS = 60, (64, 128)
_NEPERS = np.log(10) / 10  # of energy, in a dB
_FELT_LAG = 0.75  # of a damper's travel, which its pressure takes to count in full

_Single = NDArray[np.float32]


class Strikes(NamedTuple):
    """In order of time. Keys count from the lowest."""

    blocks: NDArray[np.int64]
    keys: NDArray[np.int64]
    energy: NDArray[np.float32]

    def between(self, first: float, end: float) -> "Strikes":
        """Those in these blocks."""
        part = slice(*self.blocks.searchsorted([first, end]))
        return Strikes(self.blocks[part], self.keys[part], self.energy[part])


def first_needed(
    touch: Records, rate: int, strikes: Strikes, events: Records, known: int, moment: int, db: float
) -> int:
    """The block from which a piano at rest must play, to sound right from block `moment` on.

    `events` tell the dampers' history from block `known` to then. Before it, all count as open.
    What is dropped stays under `db`.
    """
    block_s = BLOCK / rate
    latest = max(moment - round(-db * _NOISE_SHARE / float(touch["room_decay"]) / block_s), 0)
    past = strikes.between(moment - float(touch["ring_s"]) / block_s, moment)
    if not len(past.blocks) or past.blocks[0] >= latest:
        return latest
    size = min(max((moment - known) // _CELLS, _CELL_BLOCKS[0]), _CELL_BLOCKS[1])
    cells = (moment - known) // size
    origin = moment - cells * size
    loss = _losses(touch, _damped_blocks(events, origin, cells, size) * block_s, size * block_s)
    cell = np.maximum(-((origin - past.blocks) // size), 0)  # the next line of the grid
    earlier_s = np.maximum(origin - past.blocks, 0) * block_s
    in_strings = loss[cell, past.keys] + touch["free_decay"].min() * earlier_s
    in_duplex = _SYMPATHY_DB + touch["duplex_decay"] * (moment - past.blocks) * block_s
    left = np.cumsum(past.energy * np.exp(np.minimum(in_strings, in_duplex) * -_NEPERS))
    near = strikes.between(*(moment + seconds / block_s for seconds in _NEAR_S))
    level = max(float(near.energy.sum()), left[-1] * 10 ** (-_OVERESTIMATE_DB / 10))
    dropped = left.searchsorted(level * 10 ** (db / 10), "right")
    return min(int(past.blocks[dropped]), latest) if dropped < len(left) else latest


def _losses(touch: Records, damped_s: _Single, cell_s: float) -> _Single:
    """The least dB that sound in each key's strings loses from each line of the grid to the last.

    At any time it may pass into another key's strings, and from either into the room.
    """
    lost = np.zeros((len(damped_s) + 1, KEYS), np.float32)
    np.cumsum(touch["free_decay"] * cell_s + touch["damper_decay"] * damped_s, 0, out=lost[1:])

    def leaving(for_db: _Single) -> _Single:
        """The least loss, given what follows on leaving the string at each line."""
        return np.asarray(np.minimum.accumulate((lost + for_db[:, None])[::-1])[::-1] - lost)

    in_room = touch["room_decay"] * cell_s * np.arange(len(lost), dtype=np.float32)[::-1]
    return leaving(np.minimum(in_room, _SYMPATHY_DB + leaving(in_room).min(axis=1)))


def _damped_blocks(events: Records, origin: int, cells: int, size: int) -> _Single:
    """For each cell and key, the blocks of full pressure that its damper gives at least."""
    blocks, channels = events["block"].astype(np.int64) - origin, events["channel"]
    end, lines = cells * size, size * np.arange(cells + 1)

    pedal = channels == CHANNEL_SUSTAIN
    moves = np.concatenate([[0], np.maximum(blocks[pedal], 0), [end]])
    pressure = np.append(1, (1 - events["b"][pedal]) ** 3)
    pressed = np.diff(np.interp(lines, moves, np.append(0, np.cumsum(pressure * np.diff(moves)))))

    # A key's damper is open from each of its events to the next, or until it has fallen.
    own = np.flatnonzero(channels < CHANNEL_KEY + KEYS)
    own = own[np.argsort(channels[own].astype(np.uint8), kind="stable")]
    keys, since = channels[own].astype(np.int64) - CHANNEL_KEY, blocks[own]
    until = np.full(len(own), end)
    np.copyto(until[:-1], since[1:], where=keys[1:] == keys[:-1])
    fallen = since + np.ceil(_FELT_LAG / np.maximum(events["c"][own], 1e-9)).astype(np.int64)
    until = np.where(events["b"][own] > 0, until, np.minimum(until, fallen))
    opens, closes = (
        np.bincount(np.maximum(cell, 0) * KEYS + keys, minlength=(cells + 1) * KEYS)
        for cell in (since // size, -(-until // size))
    )
    is_open = (opens - closes).reshape(-1, KEYS)[:-1].cumsum(axis=0)
    return np.asarray((is_open == 0) * pressed.astype(np.float32)[:, None])
