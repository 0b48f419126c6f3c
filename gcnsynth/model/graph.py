"""Collects banks and mixes into the tables that the kernels run."""

from collections.abc import Sequence

import numpy as np

from gcnsynth import layout
from gcnsynth.model.modes import Modes, discretise
from gcnsynth.tables import Records

Terms = Sequence[tuple[int, float]]  # bus rows, and their weights

_TERMS_PER_PART = 5  # keeps a mix from being a GPU's longest task


class Graph:
    """A feed-forward network. Each method adds a task and returns the row that it writes."""

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self._row_stages = [0] * layout.FIXED_ROWS
        self._tasks: list[dict[str, float]] = [{"kind": layout.KIND_CONTROL, "stage": 0}]
        self._terms: list[tuple[int, float]] = []
        self._tiles: list[Records] = []
        self._tile_count = 0

    @property
    def rows(self) -> int:
        """How many bus rows there are."""
        return len(self._row_stages)

    def bank(self, kind: int, stage: int, terms: Terms, modes: Modes, **fields: float) -> int:
        """Modes driven by the sum of `terms`."""
        has_hammer = kind == layout.KIND_HAMMER
        assert len(modes) <= (layout.HAMMER_MODES if has_hammer else layout.BANK_MODES)
        tiles = discretise(modes, self.rate, layout.HAMMER_MODES if has_hammer else len(modes))
        task = self._task(kind, stage, terms, rows=3 if has_hammer else 1)
        task |= {"first_tile": self._tile_count, "modes": len(modes)}
        self._tasks.append(task | {"floor": layout.CHANNEL_BODY_FLOOR} | fields)
        self._tiles.append(tiles)
        self._tile_count += len(tiles)
        return int(task["row"])

    def mix(self, stage: int, terms: Terms) -> int:
        """The sum of `terms`."""
        task = self._task(layout.KIND_MIX, stage, terms, rows=1)
        parts = max(1, -(-len(terms) // _TERMS_PER_PART))
        self._tasks += [task | {"part": part, "parts": parts} for part in range(parts)]
        return int(task["row"])

    def output(self, stage: int, left: Terms, right: Terms) -> None:
        """The two channels, before the room. It takes this stage and the next."""
        # The room is a GPU's longest task, so its input is summed for it.
        sides = [(self.mix(stage, side), 1.0) for side in (left, right)]
        self._tasks.append(self._task(layout.KIND_OUTPUT, stage + 1, sides, rows=0) | {"terms": 1})

    def records(self) -> tuple[Records, Records, Records]:
        """Tasks, terms and tiles."""
        # Workers take tasks in turn, so with the longest first they all get a like share.
        ordered = sorted(self._tasks, key=_busyness, reverse=True)
        names = layout.TASK.names or ()
        tasks = [tuple(task.get(name, 0) for name in names) for task in ordered]
        terms = np.array(self._terms, layout.TERM)
        return np.array(tasks, layout.TASK), terms, np.concatenate(self._tiles)

    def _task(self, kind: int, stage: int, terms: Terms, rows: int) -> dict[str, float]:
        assert all(0 < stage - self._row_stages[row] < layout.BUS_DEPTH for row, _ in terms)
        assert stage < layout.FRAME_DEPTH and len(terms) <= layout.TASK_TERMS
        task = {"kind": kind, "stage": stage, "first_term": len(self._terms), "terms": len(terms)}
        self._terms += terms
        self._row_stages += [stage] * rows
        return {**task, "row": self.rows - rows}


def _busyness(task: dict[str, float]) -> tuple[bool, bool, float]:
    serial = task["kind"] in (layout.KIND_CONTROL, layout.KIND_OUTPUT)
    return serial, task["kind"] == layout.KIND_RESONANT, task.get("modes", 0)
