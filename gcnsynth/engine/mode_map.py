"""What becomes of each mode's motion in other tables. docs/dev/changes.md has the method."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcnsynth import layout
from gcnsynth.layout import AWAKE_MODES, TILE
from gcnsynth.tables import KEY_SHIFT, PART_SHIFT, PARTIAL_SHIFT, Part, Records, Tables

_BITS = np.arange(layout.BANK_MODES // AWAKE_MODES, dtype=np.uint32)
_AGE_S = 0.3  # of a usual note that is ringing

Floats = NDArray[np.float32]
Places = NDArray[np.intp]


def is_another_piano(old: Tables, new: Tables) -> bool:
    """A knob changes just one of the strings, the hammers and the board, and keeps the seed."""
    changed = np.count_nonzero(old.make["sections"] != new.make["sections"])
    return bool(changed > 1 or old.make["seed"] != new.make["seed"])


class ModeMap:
    """For each new mode, where its motion comes from, and how much of that it gets.

    A mode of complex amplitude c has the state x = Re(c), y = Re(c * (z - keep)). It keeps c, but
    for a factor, whatever happens to its pitch, its bank or its stride.
    """

    def __init__(self, old: Tables, new: Tables) -> None:
        another = is_another_piano(old, new)
        was, now = _names(old, another), _names(new, another)
        known = _Index(was)
        self._source = known.find(now)
        self._sums = known.find(was) if another else None  # where each old mode is added up
        if another:
            scale = _at_their_level(old, new, now)
        else:
            before = old.labels["size"].take(self._source)
            scale = new.labels["size"].ravel() / np.where(before, before, 1)
        scale *= (was[self._source] == now) & (now != 0)
        (old_real, old_imag), (real, imag) = _to_y(old), _to_y(new)
        # The board is driven, and what it has built up at one frequency would be a false note at
        # another. It keeps as much as its old resonance has in common with its new one.
        board = np.flatnonzero(now >> PART_SHIFT == Part.BOARD)
        decay = np.maximum(_decay(old, self._source[board]), _decay(new, board))
        scale[board] /= 1 + ((imag[board] - old_imag[self._source[board]]) / decay) ** 2
        self._to_imag = np.array([old_real / old_imag, 1 / old_imag]).reshape(2, -1, TILE)
        self._to_state = (scale * np.array([np.ones_like(real), real, imag])).reshape(3, -1, TILE)
        self._runs = new.tasks["first_tile"][:, None] * (TILE // AWAKE_MODES) + _BITS.astype(int)
        self._bits = (new.tasks["modes"][:, None] > _BITS * AWAKE_MODES).astype(np.uint32) << _BITS

    def move(self, old: Records, new: Records) -> NDArray[np.uint32]:
        """Fill in the new modes' states, and return each task's mask of those that are awake.

        It takes as long however many modes are ringing.
        """
        parts: list[NDArray[Any]] = [old["x"].copy(), old["x"] * self._to_imag[0]]
        parts[1] -= old["y"] * self._to_imag[1]
        if self._sums is not None:
            parts = [np.bincount(self._sums, p.ravel(), p.size).astype(np.float32) for p in parts]
        real, imag = (part.take(self._source, mode="wrap").reshape(-1, TILE) for part in parts)
        new["x"] = x = real * self._to_state[0]
        real *= self._to_state[1]
        imag *= self._to_state[2]
        new["y"] = y = np.subtract(real, imag, out=real)
        awake = ((x != 0) | (y != 0)).view(f"u{AWAKE_MODES}") != 0
        return np.asarray(np.vecdot(awake.take(self._runs, mode="clip"), self._bits), np.uint32)


class _Index:
    """A table with a row for each part and key finds names sooner than sorting them would."""

    def __init__(self, names: NDArray[np.uint32]) -> None:
        keys, within = self._split(names)
        lengths = np.zeros(max(Part) + 1 << PART_SHIFT - KEY_SHIFT, np.intp)
        np.maximum.at(lengths, keys, within + 1)
        self._starts = np.cumsum(lengths) - lengths
        self._places = np.full(lengths.sum(), len(names) - 1)
        np.minimum.at(self._places, self._starts.take(keys) + within, np.arange(len(names)))

    def find(self, names: NDArray[np.uint32]) -> Places:
        """Where each name first stands among the known ones, or any place if nowhere."""
        keys, within = self._split(names)
        return self._places.take(self._starts.take(keys) + within, mode="clip")

    @staticmethod
    def _split(names: NDArray[np.uint32]) -> tuple[Places, Places]:
        whole = names.astype(np.intp)
        return whole >> KEY_SHIFT, whole & (1 << KEY_SHIFT) - 1


def _names(tables: Tables, by_partial: bool) -> NDArray[np.uint32]:
    """Each mode's identity, or one for all modes of a string's partial."""
    names = tables.labels["identity"].ravel()
    if by_partial:
        strings = names >> PART_SHIFT == Part.STRING
        names = np.where(strings, names >> PARTIAL_SHIFT << PARTIAL_SHIFT, names)
    return np.asarray(names)


def _at_their_level(old: Tables, new: Tables, identities: NDArray[Any]) -> Floats:
    """Factors with which each partial is as loud in the new piano as it was in the old one.

    Its modes share the sum of the old ones. They start in phase, so what was cancelling cannot
    swell. Most goes to those that carry a usual note by then, so wide unisons do not beat it away.
    """
    scale = np.ones(len(identities), np.float32)
    strings = np.flatnonzero(identities >> PART_SHIFT == Part.STRING)
    key, within = np.divmod(identities[strings] % (1 << PART_SHIFT), 1 << KEY_SHIFT)
    partials = key - layout.LOWEST_KEY, within >> PARTIAL_SHIFT
    place = np.ravel_multi_index(partials, new.make["heard"].shape)
    x, y = (new.tiles[name].take(strings).astype(float) for name in ("push_x", "push_y"))
    real, imag = _to_y(new).take(strings, axis=1)
    fallen = np.minimum(2 * _decay(new, strings) * new.rate * _AGE_S, 60)
    power = (x**2 + ((x * real - y) / imag) ** 2 + 1e-40) * np.exp(-fallen)
    share = np.square(power**2)
    louder = old.make["heard"].take(place) / new.make["heard"].take(place)
    scale[strings] = louder * share / np.bincount(place, share)[place]
    return scale


# In a drag, each piano is the new one and then the old one.
@functools.lru_cache(maxsize=2)
def _to_y(tables: Tables) -> Floats:
    """The real and imaginary parts of each mode's z - keep."""
    real = (1 - tables.tiles["keep"].ravel()) / 2
    return np.array([real, np.sqrt(np.maximum(tables.tiles["spring"].ravel() - real**2, 1e-20))])


def _decay(tables: Tables, modes: Places) -> Floats:
    """The part of its amplitude that each of these modes loses in a step."""
    keep, spring = (tables.tiles[name][np.divmod(modes, TILE)] for name in ("keep", "spring"))
    return np.asarray(np.maximum((1 - keep - spring) / 2, 1e-9))
