"""Lays out an instrument's device memory: tables, then state, then scratch."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcnsynth import layout
from gcnsynth.backends.interface import JOB_BYTES, Slice, State
from gcnsynth.tables import Records, Tables

_ALIGN = 256


@dataclass(frozen=True)
class Arena:
    """`pieces` go to their places in `size` bytes. The rest needs no clearing."""

    pieces: list[tuple[int, NDArray[np.uint8]]]
    size: int
    state: slice
    tasks: int
    stages: int
    segment: int

    @property
    def image(self) -> NDArray[np.uint8]:
        """All pieces in one, which goes to the start."""
        return np.concatenate([piece for _, piece in self.pieces])

    def rounds(self, blocks: int) -> int:
        """How many rounds a job takes."""
        return (blocks - 1) // self.segment + self.stages


def lay_out(tables: Tables, segment: int) -> Arena:
    """Place an instrument whose tasks run `segment` blocks between barriers."""
    constant, header = _constants(tables), _header(tables, segment)
    sizes = {name: array.nbytes for name, array in constant.items()} | _state_sizes(tables)
    sizes |= {"sync": layout.SYNC.itemsize} | _scratch_sizes(tables, segment)
    sizes |= {"events": JOB_BYTES}
    places, end = _places(sizes, _ALIGN)
    for name, place in places.items():
        header[f"{name}_at"] = place

    # The large parts are not copied here, since fresh memory for them can hold up an audio thread.
    large = [(places[name], _bytes(constant.pop(name))) for name in ("noise", "tiles")]
    head, cleared = np.zeros(large[0][0], np.uint8), places["frames"] - places["task_states"]
    _put(head, 0, header)
    for name, array in constant.items():
        _put(head, places[name], array)
    pieces = [(0, head), *large, (places["task_states"], _zeros(cleared.bit_length())[:cleared])]
    live = slice(places["task_states"], places["sync"])
    return Arena(pieces, end, live, len(tables.tasks), int(header["stages"][0]), segment)


@dataclass(frozen=True)
class SharedArena:
    """Many pianos at rest, each with its job. Pianos with the same tables share them.

    `pieces` go to their places in `size` bytes, and `zeros` must be cleared.
    """

    pieces: list[tuple[int, NDArray[np.uint8]]]
    zeros: slice
    size: int
    tasks: int  # the most that a piano has
    rounds: list[int]  # for each piano
    slots: list[int]  # the block of the output at which each one's sound starts, and the end


def lay_out_many(pianos: Sequence[tuple[Tables, Slice]], segment: int) -> SharedArena:
    """Place a piano for each slice. Header n is at byte 256 * n, and counts from there."""
    headers = np.concatenate([_header(tables, segment) for tables, _ in pianos])
    slots = [0, *accumulate(each.blocks for _, each in pianos)]
    places, end = [dict[str, int]() for _ in pianos], _ALIGN * len(pianos)

    def place(sizes: dict[str, int]) -> dict[str, int]:
        nonlocal end
        found, end = _places(sizes, end)
        return found

    for own, (_, each) in zip(places, pianos, strict=True):
        own |= place({"sync": layout.SYNC.itemsize, "events": each.events.nbytes})
    image = np.zeros(end, np.uint8)
    pieces, shared = [(0, image)], dict[int, dict[str, int]]()
    for own, (tables, _) in zip(places, pianos, strict=True):
        if id(tables) not in shared:
            constant = _constants(tables)
            shared[id(tables)] = at = place({name: a.nbytes for name, a in constant.items()})
            pieces += [(at[name], _bytes(array)) for name, array in constant.items()]
        own |= shared[id(tables)]
    first_zero, scratch = end, [_scratch_sizes(tables, segment) for tables, _ in pianos]
    for own, (tables, _), sizes in zip(places, pianos, scratch, strict=True):
        own |= place(_state_sizes(tables) | {"flags": sizes.pop("flags")})
    zeros = slice(first_zero, end)
    for own, sizes in zip(places, scratch, strict=True):
        own |= place(sizes)

    for name in places[0]:
        headers[f"{name}_at"] = [own[name] - _ALIGN * n for n, own in enumerate(places)]
    sync = np.zeros(1, layout.SYNC)
    for n, (own, (_, each)) in enumerate(zip(places, pianos, strict=True)):
        sync["job"] = each.first_block, each.blocks, len(each.events), slots[n]
        _put(image, _ALIGN * n, headers[n : n + 1])
        _put(image, own["sync"], sync)
        _put(image, own["events"], each.events)
    rounds = (np.diff(slots) - 1) // segment + headers["stages"]
    return SharedArena(pieces, zeros, end, int(headers["tasks"].max()), rounds.tolist(), slots)


def piano_bytes(tables: Tables, segment: int) -> int:
    """What a piano adds to a shared arena, without its events and its padding."""
    sizes = _state_sizes(tables) | _scratch_sizes(tables, segment)
    return sum(sizes.values()) + sum(array.nbytes for array in _constants(tables).values())


def _header(tables: Tables, segment: int) -> Records:
    header = np.zeros(1, layout.HEADER)
    header["tasks"], header["segment"] = len(tables.tasks), segment
    header["stages"] = tables.tasks["stage"].max() + 1
    header["row_floats"], header["row_flags"] = _row_sizes(segment)
    return header


def _row_sizes(segment: int) -> tuple[int, int]:
    """Rows are an odd number of cache lines apart, so that they do not fight over cache sets."""
    return layout.BUS_DEPTH * segment * layout.BLOCK + 32, layout.BUS_DEPTH * segment + 16


def _constants(tables: Tables) -> dict[str, NDArray[Any]]:
    names = "tasks", "terms", "resamplers", "room", "noise", "tiles"
    return {name: getattr(tables, name) for name in names}


def _state_parts(tables: Tables) -> dict[str, np.dtype[Any]]:
    line = int(tables.room["length"]) + layout.ROOM_MIRROR
    return {
        "task_states": np.dtype((layout.TASK_STATE, (len(tables.tasks),))),
        "mode_states": np.dtype((layout.MODE_STATE, (len(tables.tiles),))),
        "channels": np.dtype((layout.CHANNEL_STATE, (1,))),
        "lines": np.dtype((layout.F32, (layout.ROOM_LINES, line))),
        "history": np.dtype((layout.F32, (tables.history,))),
    }


def _state_sizes(tables: Tables) -> dict[str, int]:
    return {name: part.itemsize for name, part in _state_parts(tables).items()}


def _scratch_sizes(tables: Tables, segment: int) -> dict[str, int]:
    """Only the flags need clearing."""
    row_floats, row_flags = _row_sizes(segment)
    return {
        "flags": 4 * tables.rows * row_flags,
        "frames": 4 * layout.FRAME_DEPTH * segment * layout.CHANNELS,
        "bus": 4 * (tables.rows * row_floats + layout.BLOCK),  # a GPU reads a block ahead
    }


def _places(sizes: dict[str, int], start: int) -> tuple[dict[str, int], int]:
    """Where each part starts, one behind the other, and where the last ends."""
    padded = (-(-size // _ALIGN) * _ALIGN for size in sizes.values())
    *places, end = accumulate(padded, initial=start)
    return dict(zip(sizes, places, strict=True)), end


@functools.cache
def _zeros(bits: int) -> NDArray[np.uint8]:
    return np.zeros(1 << bits, np.uint8)


def _bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)


def _put(image: NDArray[np.uint8], place: int, array: NDArray[Any]) -> None:
    image.data[place : place + array.nbytes] = _bytes(array).data  # which keeps the GIL


def state_record(tables: Tables) -> np.dtype[np.void]:
    """A captured state as a record of its parts."""
    parts, (places, size) = _state_parts(tables), _places(_state_sizes(tables), 0)
    formats, offsets = list(parts.values()), list(places.values())
    return np.dtype({"names": [*parts], "formats": formats, "offsets": offsets, "itemsize": size})


def awake_modes(tables: Tables, state: State) -> int:
    """How many modes are being computed in a captured state, padding not counted."""
    task_states = np.frombuffer(state, layout.TASK_STATE, len(tables.tasks))
    firsts = np.arange(0, layout.BANK_MODES, layout.AWAKE_MODES)
    covered = np.clip(tables.tasks["modes"].astype(int)[:, None] - firsts, 0, layout.AWAKE_MODES)
    return int(np.sum(covered * (task_states["awake"][:, None] >> np.arange(len(firsts)) & 1)))
