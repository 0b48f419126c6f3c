"""Wires the parts of a piano together.

    hammer <-> felt modes -+-----------------+-> share of a group -+-> sides -> board -> room
        |                  +-> longitudinal -+         |           |
        +-> other modes, knock --------------+       bridge -> sympathetic strings

Nothing feeds back, so the whole is stable if each mode is.
"""

from collections.abc import Iterable
from enum import IntEnum
from itertools import groupby

import numpy as np

from gcnsynth import layout
from gcnsynth.model import hammer, noises, sympathy
from gcnsynth.model.graph import Graph, Terms
from gcnsynth.model.longitudinal import SQUARED_BELOW_HZ, longitudinal
from gcnsynth.model.modes import Modes
from gcnsynth.model.room import room
from gcnsynth.model.soundboard import Soundboard, soundboard
from gcnsynth.model.strings import Unison, unison
from gcnsynth.model.touch import touch
from gcnsynth.preset import Preset
from gcnsynth.tables import Tables

ALL_KEYS = range(layout.LOWEST_KEY, layout.LOWEST_KEY + layout.KEYS)

_BOARD_BANK_MODES = 128  # these never sleep, so they are kept short for a GPU's sake
_MIDDLE_KEY = 64.5

Stage = IntEnum("Stage", "HAMMERS FOLLOWERS SHARES BRIDGE SYMPATHY SIDES BOARD OUTPUT")


def build(preset: Preset, rate: int, keys: Iterable[int] = ALL_KEYS) -> Tables:
    """The tables at a rate of 44.1 kHz or more. Keys that are left out have no strings."""
    graph, board = Graph(rate), soundboard(preset)
    unisons = [unison(preset, board, key) for key in sorted(keys)]
    groups = [list(group) for _, group in groupby(unisons, _group_number)]
    places = [float(np.mean([strings.key for strings in group])) for group in groups]
    shares = [
        graph.mix(Stage.SHARES, [t for strings in group for t in _key(graph, board, strings)])
        for group in groups
    ]
    action = graph.mix(Stage.SHARES, [_noise(graph, source) for source in range(layout.NOISES)])
    heard = [*zip(shares, places, strict=True), (action, _MIDDLE_KEY)]

    if preset.board.resonance:
        bridge = graph.mix(Stage.BRIDGE, [(row, 1.0) for row, _ in heard])
        for group, share, place in zip(groups, shares, places, strict=True):
            modes = Modes.join(*(sympathy.sympathetic(preset, strings) for strings in group))
            others = [(bridge, 1.0), (share, -1.0)]
            heard.append((graph.bank(layout.KIND_RESONANT, Stage.SYMPATHY, others, modes), place))

    graph.output(Stage.OUTPUT, *(_side(graph, board, side, heard) for side in (0, 1)))
    sounding = {strings.key: strings.modes() for strings in unisons}
    tasks, terms, tiles = graph.records()
    noise, action_table = noises.samples(preset), touch(preset, rate, sounding)
    return Tables(rate, graph.rows, tasks, terms, tiles, noise, room(preset, rate), action_table)


def _group_number(strings: Unison) -> int:
    return (strings.key - layout.LOWEST_KEY) // sympathy.GROUP_KEYS


def _key(graph: Graph, board: Soundboard, strings: Unison) -> Terms:
    """Add one key's banks, and return its sound."""
    preset, index = board.preset, strings.key - layout.LOWEST_KEY
    felt, floor = hammer.felt(preset, strings.key), layout.CHANNEL_FLOOR + index
    loud = hammer.amplitudes(felt, strings.modes(), hammer.speed_m_s(preset, 120))
    lengthwise = longitudinal(preset, strings, float(np.sum(loud**2) / 2))
    lead, rest = hammer.split(strings, SQUARED_BELOW_HZ if lengthwise else np.inf)

    fields = hammer.task_fields(felt, strings, lead, graph.rate)
    if lengthwise:
        # Phantom energy is gain * power * energy, and the power is at most energy / 10 ms.
        fields["phantom"] = lengthwise[1] / (0.01 * graph.rate)
    strike, lead = [(layout.ROW_STRIKE + index, 1.0)], hammer.longest_first(felt, lead)
    rows = [graph.bank(layout.KIND_HAMMER, Stage.HAMMERS, strike, lead, floor=floor, **fields)]
    force, square = [(rows[0] + 1, 1.0)], [(rows[0] + 2, 1.0)]

    knock = noises.knock(preset, board, strings.key)
    # The knock has no damper, but takes the key's channel, as its neighbours in a bank do.
    knock.damper[:] = strings.damper
    rest = hammer.longest_first(felt, Modes.join(rest, knock))
    for modes in _banks(rest, layout.BANK_MODES):
        rows.append(graph.bank(layout.KIND_STRUCK, Stage.FOLLOWERS, force, modes, floor=floor))
    if lengthwise:
        kind = layout.KIND_RESONANT
        rows.append(graph.bank(kind, Stage.FOLLOWERS, square, lengthwise[0], floor=floor))
    return [(row, 1.0) for row in rows]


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
