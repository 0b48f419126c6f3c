"""Lays out an instrument's device memory: tables, then state, then scratch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gcnsynth import layout
from gcnsynth.backends.interface import State
from gcnsynth.tables import Tables

_ALIGN = 256


@dataclass(frozen=True)
class Arena:
    """`image` goes to the start of `size` bytes. The rest needs no clearing."""

    image: NDArray[np.uint8]
    size: int
    state: slice
    tasks: int
    stages: int
    segment: int

    def rounds(self, blocks: int) -> int:
        """How many rounds a job takes."""
        return (blocks - 1) // self.segment + self.stages


def lay_out(tables: Tables, segment: int, state: State | None = None) -> Arena:
    """Place an instrument whose tasks run `segment` blocks between barriers."""
    # Rows are an odd number of cache lines apart, so that they do not fight over cache sets.
    row_floats = layout.BUS_DEPTH * segment * layout.BLOCK + 32
    row_flags = layout.BUS_DEPTH * segment + 16
    constant = {
        "tasks": tables.tasks,
        "terms": tables.terms,
        "tiles": tables.tiles,
        "resamplers": tables.resamplers,
        "noise": tables.noise,
        "room": tables.room,
    }
    sizes = {name: array.nbytes for name, array in constant.items()} | {
        "task_states": len(tables.tasks) * layout.TASK_STATE.itemsize,
        "mode_states": len(tables.tiles) * layout.MODE_STATE.itemsize,
        "channels": layout.CHANNEL_STATE.itemsize,
        "lines": 4 * layout.ROOM_LINES * (int(tables.room["length"]) + layout.ROOM_MIRROR),
        "history": 4 * tables.history,
        "sync": layout.SYNC.itemsize,
        "flags": 4 * tables.rows * row_flags,
        "frames": 4 * layout.FRAME_DEPTH * segment * layout.CHANNELS,
        "events": layout.JOB_EVENTS * layout.EVENT.itemsize,
        "bus": 4 * (tables.rows * row_floats + layout.BLOCK),  # a GPU reads a block ahead
    }
    stages = int(tables.tasks["stage"].max()) + 1
    header = np.zeros(1, layout.HEADER)
    header["tasks"], header["stages"], header["segment"] = len(tables.tasks), stages, segment
    header["row_floats"], header["row_flags"] = row_floats, row_flags
    places, end = {}, _ALIGN
    for name, size in sizes.items():
        header[f"{name}_at"] = places[name] = end
        end += -(-size // _ALIGN) * _ALIGN

    image = np.zeros(places["frames"], np.uint8)
    image[: header.nbytes] = header.view(np.uint8)
    for name, array in constant.items():
        image[places[name] :][: array.nbytes] = array.reshape(-1).view(np.uint8)
    live = slice(places["task_states"], places["sync"])
    if state is not None:
        image[live] = state
    return Arena(image, end, live, len(tables.tasks), stages, segment)


def awake_modes(tables: Tables, state: State) -> int:
    """How many modes are being computed in a captured state, padding not counted."""
    task_states = np.frombuffer(state, layout.TASK_STATE, len(tables.tasks))
    firsts = np.arange(0, layout.BANK_MODES, layout.AWAKE_MODES)
    covered = np.clip(tables.tasks["modes"].astype(int)[:, None] - firsts, 0, layout.AWAKE_MODES)
    return int(np.sum(covered * (task_states["awake"][:, None] >> np.arange(len(firsts)) & 1)))
