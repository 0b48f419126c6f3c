"""Collects banks, mixes and delays into the tables that the kernels run."""

import math
from collections.abc import Sequence

import numpy as np

from gcnsynth import layout
from gcnsynth.layout import BLOCK, TILE
from gcnsynth.model import resampling
from gcnsynth.model.modes import Modes, Whole, discretise
from gcnsynth.tables import LOWEST_MODEL_RATE, MODE_LABEL, Records

Terms = Sequence[tuple[int, float]]  # bus rows, and their weights
Taps = Sequence[tuple[float, float]]  # delays in seconds, and their weights

_TERMS_PER_PART = 5  # keeps a mix from being a GPU's longest task
_DRAFT_TOP = 0.47  # of the rate: a draft's highest mode
_PADDING = {"keep": -0.5, "spring": 1.0}  # stable and silent


class Graph:
    """A feed-forward network. Each method adds a task and returns the row that it writes.

    Without `lower_rates` every bank steps each sample, and is as late as it would be with them.
    """

    def __init__(self, rate: int, lower_rates: bool = True) -> None:
        self.rate, self.lower_rates = rate, lower_rates
        self.history = 0  # floats that the tasks keep of their past
        self._row_stages = [0] * layout.FIXED_ROWS
        self._tasks: list[dict[str, float]] = [{"kind": layout.KIND_CONTROL, "stage": 0}]
        self._terms: list[tuple[int, float]] = []
        self._banks: list[Modes] = []
        self._rates: list[float] = []
        self._first_tiles = [0]

    @property
    def rows(self) -> int:
        """How many bus rows there are."""
        return len(self._row_stages)

    def under_nyquist(self, modes: Modes) -> Modes:
        """Those that are safely under half of the rate. Only a draft has any others."""
        return modes if self.rate >= LOWEST_MODEL_RATE else modes[modes.hz < _DRAFT_TOP * self.rate]

    def bank(self, kind: int, stage: int, terms: Terms, modes: Modes, **fields: float) -> int:
        """Modes driven by the sum of `terms`."""
        has_hammer, count = kind == layout.KIND_HAMMER, len(modes)
        assert count <= (layout.HAMMER_MODES if has_hammer else layout.BANK_MODES)
        first = self._first_tiles[-1]
        task = self._task(kind, stage, terms, rows=3 if has_hammer else 1)
        task |= {"first_tile": first, "modes": count, "floor": layout.CHANNEL_BODY_FLOOR}
        self._tasks.append(task | fields)
        if kind == layout.KIND_RESONANT and self.rate < LOWEST_MODEL_RATE:
            modes = resampling.stepped(modes, LOWEST_MODEL_RATE, self.rate)
        self._banks.append(modes)
        self._rates.append(self.rate)
        stored = layout.HAMMER_MODES if has_hammer else count
        self._first_tiles.append(first + math.ceil(stored / TILE))
        return int(task["row"])

    def late_bank(self, stage: int, terms: Terms, modes: Modes) -> int:
        """Band-passes that may be a millisecond late, and so run at the lowest rate they can."""
        stride = resampling.stride_for(modes, self.rate)
        if stride == 1:
            return self.bank(layout.KIND_RESONANT, stage, terms, modes)
        fields = {
            "resampler": resampling.STRIDES.index(stride),
            "history": self._keep(layout.RESAMPLER_HISTORY),
        }
        if not self.lower_rates:
            return self.bank(layout.KIND_RESONANT, stage, terms, modes, **fields)
        modes = resampling.compensated(modes, stride, self.rate)
        row = self.bank(layout.KIND_RESONANT, stage, terms, modes, **fields)
        self._rates[-1] /= stride
        return row

    def mix(self, stage: int, terms: Terms) -> int:
        """The sum of `terms`."""
        task = self._task(layout.KIND_MIX, stage, terms, rows=1)
        parts = max(1, -(-len(terms) // _TERMS_PER_PART))
        self._tasks += [task | {"part": part, "parts": parts} for part in range(parts)]
        return int(task["row"])

    def delay(self, stage: int, terms: Terms, taps: Taps) -> int:
        """The sum of `terms`, heard through each of `taps`."""
        task = self._task(layout.KIND_DELAY, stage, terms, rows=1)
        samples = [(round(seconds * self.rate), weight) for seconds, weight in taps]
        length = 1 << (max(late for late, _ in samples) + BLOCK - 1).bit_length()
        assert len(terms) + len(taps) <= layout.TASK_TERMS and length <= layout.LONGEST_DELAY
        self._terms += samples
        history = self._keep(length + BLOCK)
        self._tasks.append(task | {"taps": len(taps), "length": length, "history": history})
        return int(task["row"])

    def output(self, stage: int, left: Terms, right: Terms) -> None:
        """The two channels, before the room. Each has as many terms."""
        task = self._task(layout.KIND_OUTPUT, stage, [*left, *right], rows=0)
        self._tasks.append(task | {"terms": len(left)})

    def records(self) -> tuple[Records, Records, Records, Records]:
        """Tasks, terms, tiles and resamplers."""
        # Workers take tasks in turn, so with the longest first they all get a like share.
        ordered = sorted(self._tasks, key=_busyness, reverse=True)
        blank = dict.fromkeys(layout.TASK.names or (), 0.0)
        tasks = np.array([tuple((blank | task).values()) for task in ordered], layout.TASK)
        terms = np.array(self._terms, layout.TERM)
        return tasks, terms, self._tiles(), resampling.resamplers(self.lower_rates)

    def labels(self) -> Records:
        """Which mode lies where in the tiles. One without a size never moves, and gets none."""
        identity, size = np.zeros((2, self._first_tiles[-1], TILE))
        places = self._places()
        size.put(places, np.concatenate([modes.size for modes in self._banks]))
        identity.put(places, np.concatenate([modes.identity for modes in self._banks]))
        labels = np.empty(len(size), MODE_LABEL)
        labels["size"] = size
        labels["identity"] = identity * (labels["size"] != 0)
        return labels

    def _places(self) -> Whole:
        counts = np.array(list(map(len, self._banks)))
        gaps = TILE * np.array(self._first_tiles[:-1]) + counts - np.cumsum(counts)
        return np.asarray(np.arange(counts.sum()) + np.repeat(gaps, counts))

    def _tiles(self) -> Records:
        counts, first_tiles = np.array(list(map(len, self._banks))), np.array(self._first_tiles)
        modes, ends, places = Modes.join(*self._banks), np.cumsum(counts), self._places()
        # Padding shares its bank's last damper, as its run of modes must.
        padding = {**_PADDING, "damper": np.repeat(modes.damper[ends - 1], np.diff(first_tiles))}
        tiles = np.zeros(first_tiles[-1], layout.MODE_TILE)
        for name, column in discretise(modes, np.repeat(self._rates, counts)).items():
            padded = np.empty_like(tiles[name], order="C")
            padded.T[:] = padding.get(name, 0)
            padded.reshape(-1)[places] = column
            tiles[name] = padded
        return tiles

    def _keep(self, floats: int) -> int:
        self.history += floats
        return self.history - floats

    def _task(self, kind: int, stage: int, terms: Terms, rows: int) -> dict[str, float]:
        for row, _ in terms:
            assert 0 < stage - self._row_stages[row] < layout.BUS_DEPTH
        assert stage < layout.FRAME_DEPTH and len(terms) <= layout.TASK_TERMS
        task: dict[str, float]
        task = {"kind": kind, "stage": stage, "first_term": len(self._terms), "terms": len(terms)}
        self._terms += terms
        self._row_stages += [stage] * rows
        task["row"] = len(self._row_stages) - rows
        return task


def _busyness(task: dict[str, float]) -> tuple[bool, bool, float]:
    serial = task["kind"] in (layout.KIND_CONTROL, layout.KIND_DELAY, layout.KIND_OUTPUT)
    return serial, task["kind"] == layout.KIND_RESONANT, task.get("modes", 0)
