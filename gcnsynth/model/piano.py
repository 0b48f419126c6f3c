"""Wires the parts of a piano together.

    hammer <-> felt modes -+-----------------+-> share of a group -+-> sides -> board -> room
        |                  +-> longitudinal -+         |           |
        +-> other modes, knock --------------+       bridge -> sympathetic strings
        +-> body -> bridge and sides

Nothing feeds back, so the whole is stable if each mode is.
"""

from collections.abc import Collection, Iterable, Mapping
from enum import IntEnum
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gcnsynth import layout
from gcnsynth.model import hammer, noises, sympathy
from gcnsynth.model.graph import Graph, Terms
from gcnsynth.model.longitudinal import SQUARED_BELOW_HZ, longitudinal
from gcnsynth.model.modes import Modes
from gcnsynth.model.room import room
from gcnsynth.model.soundboard import Soundboard, soundboard
from gcnsynth.model.strings import Unison
from gcnsynth.model.touch import touch
from gcnsynth.model.voicing import voiced
from gcnsynth.preset import Preset
from gcnsynth.tables import Records, Tables

ALL_KEYS = range(layout.LOWEST_KEY, layout.LOWEST_KEY + layout.KEYS)

_BOARD_BANK_MODES = 128  # these never sleep, so they are kept short for a GPU's sake
_MIDDLE_KEY = 64.5
_BODY_PLACES = 58.0, 76.0

Stage = IntEnum("Stage", "HAMMERS FOLLOWERS SHARES BRIDGE SYMPATHY SIDES BOARD OUTPUT")


class _Hammer(NamedTuple):
    row: int
    floor: int
    felt: hammer.Felt
    unfelt: Modes
    lengthwise: Modes | None


class _KeyRows(NamedTuple):
    sound: Terms
    force: int


def build(preset: Preset, rate: int, keys: Iterable[int] = ALL_KEYS) -> Tables:
    """The tables at a rate of 44.1 kHz or more. Keys that are left out have no strings."""
    graph, board = Graph(rate), soundboard(preset)
    unisons = [voiced(board, key) for key in sorted(keys)]
    added = {strings.key: _key(graph, preset, strings) for strings in unisons}
    groups = [list(group) for _, group in groupby(unisons, _place)]
    places = [_place(group[0]) for group in groups]
    shares = [
        graph.mix(Stage.SHARES, [term for strings in group for term in added[strings.key].sound])
        for group in groups
    ]
    action = graph.mix(Stage.SHARES, [_noise(graph, source) for source in range(layout.NOISES)])
    body = _body(graph, preset, {key: rows.force for key, rows in added.items()})
    noisy = [(action, _MIDDLE_KEY), *body]
    heard = [*zip(shares, places, strict=True), *noisy]

    if preset.board.resonance:
        shaking = [(row, sympathy.SHAKE) for row, _ in noisy]
        bridge = graph.mix(Stage.BRIDGE, [*((row, 1.0) for row in shares), *shaking])
        for group, share, place in zip(groups, shares, places, strict=True):
            modes = Modes.join(*(sympathy.sympathetic(preset, strings) for strings in group))
            others = [(bridge, 1.0), (share, -1.0)]
            heard.append((graph.bank(layout.KIND_RESONANT, Stage.SYMPATHY, others, modes), place))

    graph.output(Stage.OUTPUT, *(_side(graph, board, side, heard) for side in (0, 1)))
    return _tables(graph, preset, unisons, room(preset, rate))


def bare_hammers(preset: Preset, rate: int, unisons: Collection[Unison], scale: float) -> Tables:
    """Tables whose output is the hammers' force in newtons, times `scale`, for measuring it."""
    graph = Graph(rate)
    forces = [(_hammer(graph, preset, strings).row + 1, scale) for strings in unisons]
    graph.output(Stage.FOLLOWERS, forces, forces)
    return _tables(graph, preset, unisons, np.zeros((), layout.ROOM))


def _tables(graph: Graph, preset: Preset, unisons: Iterable[Unison], hall: Records) -> Tables:
    action = touch(preset, graph.rate, {strings.key: strings.modes() for strings in unisons})
    return Tables(graph.rate, graph.rows, *graph.records(), noises.samples(preset), hall, action)


def _place(strings: Unison) -> float:
    """The middle of the group that a key belongs to."""
    within = (strings.key - layout.LOWEST_KEY) % sympathy.GROUP_KEYS
    return strings.key - within + (sympathy.GROUP_KEYS - 1) / 2


def _hammer(graph: Graph, preset: Preset, strings: Unison) -> _Hammer:
    """Add a key's hammer, with the modes that it feels."""
    index = strings.key - layout.LOWEST_KEY
    felt, floor = hammer.felt(preset, strings.key), layout.CHANNEL_FLOOR + index
    loud = hammer.amplitudes(felt, strings.modes(), hammer.speed_m_s(preset, 120))
    lengthwise = longitudinal(preset, strings, float(np.sum(loud**2) / 2))
    lead, rest = hammer.split(strings, SQUARED_BELOW_HZ)

    fields = hammer.task_fields(felt, strings, lead, graph.rate)
    if lengthwise:
        # Phantom energy is gain * power * energy, and the power is at most energy / 10 ms.
        fields["phantom"] = lengthwise[1] / (0.01 * graph.rate)
    lead = Modes.join(hammer.longest_first(felt, lead), hammer.creep(felt, strings.damper))
    strike = [(layout.ROW_STRIKE + index, 1.0)]
    row = graph.bank(layout.KIND_HAMMER, Stage.HAMMERS, strike, lead, floor=floor, **fields)
    return _Hammer(row, floor, felt, rest, lengthwise[0] if lengthwise else None)


def _key(graph: Graph, preset: Preset, strings: Unison) -> _KeyRows:
    """Add one key's banks."""
    row, floor, felt, rest, lengthwise = _hammer(graph, preset, strings)
    rows, force, square = [row], [(row + 1, 1.0)], [(row + 2, 1.0)]

    knock = noises.knock(preset, strings.key)
    # The knock has no damper, but takes the key's channel, as its neighbours in a bank do.
    knock.damper[:] = strings.damper
    rest = hammer.longest_first(felt, Modes.join(rest, knock))
    for modes in _banks(rest, layout.BANK_MODES):
        rows.append(graph.bank(layout.KIND_STRUCK, Stage.FOLLOWERS, force, modes, floor=floor))
    if lengthwise:
        kind = layout.KIND_RESONANT
        rows.append(graph.bank(kind, Stage.FOLLOWERS, square, lengthwise, floor=floor))
    return _KeyRows([(each, 1.0) for each in rows], row + 1)


def _body(graph: Graph, preset: Preset, forces: Mapping[int, int]) -> list[tuple[int, float]]:
    """Add the case and the frame, driven by each key's force row. Returns their rows and places."""
    rows, drives = [], {row: noises.body_drives(preset, key) for key, row in forces.items()}
    for part, modes in enumerate(noises.body(preset)):
        blows = [(row, drive[part]) for row, drive in drives.items()]
        blow = [(graph.mix(Stage.FOLLOWERS, blows), 1.0)]
        rows.append(graph.bank(layout.KIND_RESONANT, Stage.SHARES, blow, modes))
    return list(zip(rows, _BODY_PLACES, strict=True))


def _noise(graph: Graph, source: int) -> tuple[int, float]:
    white, modes = [(layout.ROW_NOISE + source, 1.0)], noises.colour(source, graph.rate)
    return graph.bank(layout.KIND_RESONANT, Stage.HAMMERS, white, modes), 1.0


def _side(graph: Graph, board: Soundboard, side: int, heard: list[tuple[int, float]]) -> Terms:
    """Add one side of the board, for rows at places along the keyboard, and return its sound."""
    bus = graph.mix(Stage.SIDES, [(row, board.pan(place)[side]) for row, place in heard])
    rows = [
        graph.bank(layout.KIND_RESONANT, Stage.BOARD, [(bus, 1.0)], modes)
        for modes in _banks(board.sides[side], _BOARD_BANK_MODES)
    ]
    return [(bus, board.direct), *((row, 1.0) for row in rows)]


def _banks(modes: Modes, size: int) -> list[Modes]:
    return [modes[first : first + size] for first in range(0, len(modes), size)]
