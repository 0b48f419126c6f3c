"""Wires the parts of a piano together.

    hammer <-> felt modes -+-----------------+-> share of a group -+-> each microphone:
        |                  +-> longitudinal -+         |           |   delays, board, echoes
        +-> other modes, knock --------------+       bridge -> sympathetic strings    |
        +-> case, frame, duplex -> bridge and microphones                         mix, room

Nothing feeds back, so the whole is stable if each mode is.
"""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gcnsynth import layout
from gcnsynth.model import hammer, noises, room, sympathy
from gcnsynth.model.graph import Graph, Terms
from gcnsynth.model.longitudinal import SQUARED_BELOW_HZ, longitudinal
from gcnsynth.model.microphones import ZONE_KEYS, Pickup, pickup
from gcnsynth.model.modes import Modes, Real
from gcnsynth.model.soundboard import soundboard
from gcnsynth.model.strings import Strings, solve
from gcnsynth.model.touch import touch
from gcnsynth.model.voicing import make, voiced
from gcnsynth.preset import Preset
from gcnsynth.tables import Records, Tables

ALL_KEYS = range(layout.LOWEST_KEY, layout.LOWEST_KEY + layout.KEYS)

# The part of a draft's rate under which hammers feel partials. With more they would need so much
# slack as to be dull, and with less they would overdrive the others.
_FELT_BELOW = 0.3
_PHANTOM_SHARE = 0.004  # of a square's power, that reaches one longitudinal mode
# The keys, counted from the lowest, at whose places on the bridge the shared sounds are heard.
_ACTION_PLACE, _BODY_PLACES = 43, (37, 55, 66)

Stage = IntEnum("Stage", "HAMMERS FOLLOWERS SHARES BRIDGE SYMPATHY DELAYS BOARD ECHOES OUTPUT")


class _Source(NamedTuple):
    """A row that drives the board, and the keys, counted from the lowest, under which it does."""

    row: int
    first: int
    keys: int = 1


def strung(preset: Preset, keys: Iterable[int] = ALL_KEYS) -> tuple[Pickup, Strings]:
    """The microphones on the board, and these keys' strings as voiced for them."""
    microphones = _pickup_for(preset)
    board = replace(preset.board, width=0, lid_deg=0, direct=0, resonance=0)
    hammer = preset.hammer.strike_point, preset.hammer.tilt
    unheard = _Alike(preset, mics=None, room=None, noises=None, board=board, hammer=hammer)
    return microphones, voiced(microphones, _solved(unheard, tuple(sorted(keys))))


class _Alike:
    """A preset as the key of a cache. Of the sections in `apart`, only what is given counts."""

    def __init__(self, preset: Preset, **apart: object) -> None:
        self.preset, self._key = preset, tuple((vars(preset) | apart).values())

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Alike) and self._key == other._key


@functools.lru_cache(maxsize=1)
def _solved(unheard: _Alike, keys: tuple[int, ...]) -> Strings:
    return solve(_pickup_for(unheard.preset).board, np.array(keys))


def _pickup_for(preset: Preset) -> Pickup:
    """The microphones stay as they are set up, however the piano is tuned and played."""
    hammer, level = preset.hammer.strike_point, preset.room.level_db
    kept = _set_up(
        _Alike(preset, tuning=None, dampers=None, noises=None, hammer=hammer, room=level)
    )
    return replace(kept, board=replace(kept.board, preset=preset))


@functools.lru_cache(maxsize=2)  # one for `build`, and one for `with_room_level`
def _set_up(unplayed: _Alike) -> Pickup:
    return pickup(soundboard(unplayed.preset))


def build(
    preset: Preset, rate: int, keys: Iterable[int] = ALL_KEYS, *, lower_rates: bool = True
) -> Tables:
    """The tables at a rate, which under 44.1 kHz are a draft. Keys left out have no strings."""
    graph, (microphones, strings) = Graph(rate, lower_rates), strung(preset, keys)
    sounds, forces = _keys(graph, preset, strings)
    size = sympathy.GROUP_KEYS
    firsts = ((strings.keys - layout.LOWEST_KEY) // size * size).tolist()
    groups = {first: list(own) for first, own in groupby(range(len(firsts)), firsts.__getitem__)}
    shares = [
        _Source(graph.mix(Stage.SHARES, [term for n in own for term in sounds[n]]), first, size)
        for first, own in groups.items()
    ]
    action = graph.mix(Stage.SHARES, [_noise(graph, source) for source in range(layout.NOISES)])
    noisy = [_Source(action, _ACTION_PLACE), *_body(graph, preset, strings, forces)]
    heard = [*shares, *noisy]

    if preset.board.resonance:
        shaking = [(source.row, sympathy.SHAKE) for source in noisy]
        bridge = graph.mix(Stage.BRIDGE, [*((share.row, 1.0) for share in shares), *shaking])
        answers = graph.under_nyquist(sympathy.sympathetic(preset, strings, rate))
        for own, share in zip(groups.values(), shares, strict=True):
            modes = answers[slice(*np.searchsorted(answers.owner, [own[0], own[-1] + 1]))]
            others = [(bridge, 1.0), (share.row, -1.0)]
            for bank in _banks(modes):
                heard.append(share._replace(row=graph.late_bank(Stage.SYMPATHY, others, bank)))

    rows = [_microphone(graph, microphones, n, heard) for n in range(len(microphones.places))]
    graph.output(Stage.OUTPUT, *(list(zip(rows, side, strict=True)) for side in microphones.mix.T))
    return _tables(graph, preset, strings, room.room(preset, rate, room.late_db(microphones)))


def with_room_level(tables: Tables, preset: Preset) -> Tables:
    """What `build` gives, but for rounding, from the tables for another `room.level_db`."""
    usual = _pickup_for(replace(preset, room=replace(preset.room, level_db=0.0)))
    microphones, terms = usual.at_room_level(preset), tables.terms.copy()
    tasks, weights = tables.tasks[np.argsort(tables.tasks["row"])], terms["weight"]
    for number, task in enumerate(tasks[tasks["stage"] == Stage.ECHOES]):
        gains = [gain for _, gain in room.echoes(microphones, number)]
        weights[task["first_term"] + task["terms"] :][: len(gains)] = gains
    (output,) = tasks[tasks["stage"] == Stage.OUTPUT]
    weights[output["first_term"] :][: microphones.mix.size] = microphones.mix.T.ravel()
    hall = room.room(preset, tables.rate, room.late_db(microphones))
    return replace(tables, terms=terms, room=hall)


def bare_hammers(preset: Preset, rate: int, strings: Strings, scale: float) -> Tables:
    """Tables whose output is the hammers' force in newtons, times `scale`, for measuring it."""
    graph, felt = Graph(rate), hammer.felt(preset, strings.keys)
    lead = _split(graph, strings)[0]
    rows = _hammers(graph, felt, strings, lead, np.zeros(len(strings.keys)))
    force = [(graph.mix(Stage.FOLLOWERS, [(row + 1, scale) for row in rows]), 1.0)]
    graph.output(Stage.SHARES, force, force)
    return _tables(graph, preset, strings, np.zeros((), layout.ROOM))


def _tables(graph: Graph, preset: Preset, strings: Strings, hall: Records) -> Tables:
    noise, action = noises.samples(preset), touch(preset, graph.rate, strings)
    labels = graph.labels()
    labels["size"] *= preset.hammer.mass_g(60)  # a heavier hammer moves everything further
    arrays = *graph.records(), noise, hall, action, labels, make(preset, strings)
    return Tables(graph.rate, graph.rows, graph.history, *arrays)


def _split(graph: Graph, strings: Strings) -> tuple[Modes, Modes]:
    return hammer.split(strings, min(SQUARED_BELOW_HZ, _FELT_BELOW * graph.rate))


def _hammers(
    graph: Graph, felt: hammer.Felt, strings: Strings, lead: Modes, phantom_gain: Real
) -> list[int]:
    """Add each key's hammer, with the modes that it feels. Returns their first rows."""
    columns = hammer.task_fields(felt, strings, lead, graph.rate)
    columns["phantom"] = phantom_gain * _PHANTOM_SHARE
    lead = hammer.longest_first(felt, graph.under_nyquist(lead))
    lead = Modes.join(lead, hammer.creep(felt, strings))
    banks = lead[np.argsort(lead.owner, kind="stable")].by_owner(len(strings.keys))
    rows = []
    for owner, index in enumerate((strings.keys - layout.LOWEST_KEY).tolist()):
        fields = {name: column.item(owner) for name, column in columns.items()}
        fields["floor"], strike = layout.CHANNEL_FLOOR + index, [(layout.ROW_STRIKE + index, 1.0)]
        rows.append(graph.bank(layout.KIND_HAMMER, Stage.HAMMERS, strike, banks[owner], **fields))
    return rows


def _keys(graph: Graph, preset: Preset, strings: Strings) -> tuple[list[Terms], list[int]]:
    """Add every key's banks. Returns the terms of each one's sound, and the row of its force."""
    count, felt = len(strings.keys), hammer.felt(preset, strings.keys)
    lead, rest = _split(graph, strings)
    loud = hammer.amplitudes(felt, lead, float(hammer.speed_m_s(preset, 120)))
    lengthwise, gain = longitudinal(
        preset, strings, np.bincount(lead.owner, loud**2 / 2).astype(float)
    )
    hammers = _hammers(graph, felt, strings, lead, gain)

    knock = noises.knock(preset, strings.keys)
    # The knock has no damper, but takes the key's channel, as its neighbours in a bank do.
    knock.damper[:] = strings.damper[knock.owner]
    following = graph.under_nyquist(Modes.join(rest, knock))
    followers = hammer.longest_first(felt, following).by_owner(count)
    lengthwise = graph.under_nyquist(lengthwise)
    sounds: list[Terms] = []
    for owner, (row, phantoms) in enumerate(zip(hammers, lengthwise.by_owner(count), strict=True)):
        floor = layout.CHANNEL_FLOOR + strings.keys.item(owner) - layout.LOWEST_KEY
        rows, force, square = [row], [(row + 1, 1.0)], [(row + 2, 1.0)]
        for modes in _banks(followers[owner]):
            rows.append(graph.bank(layout.KIND_STRUCK, Stage.FOLLOWERS, force, modes, floor=floor))
        if len(phantoms):
            kind = layout.KIND_RESONANT
            rows.append(graph.bank(kind, Stage.FOLLOWERS, square, phantoms, floor=floor))
        sounds.append([(each, 1.0) for each in rows])
    return sounds, [row + 1 for row in hammers]


def _body(graph: Graph, preset: Preset, strings: Strings, forces: Sequence[int]) -> list[_Source]:
    """Add the case, the frame and the duplex strings, driven by each key's force."""
    parts = *noises.body(preset), sympathy.duplex(preset)
    drives, sources = noises.body_drives(preset, strings.keys).tolist(), []
    for modes, own, place in zip(parts, drives, _BODY_PLACES, strict=True):
        if len(modes):
            blows = graph.mix(Stage.FOLLOWERS, list(zip(forces, own, strict=True)))
            sources.append(_Source(graph.late_bank(Stage.SHARES, [(blows, 1.0)], modes), place))
    return sources


def _noise(graph: Graph, source: int) -> tuple[int, float]:
    white, modes = [(layout.ROW_NOISE + source, 1.0)], noises.colour(source, graph.rate)
    return graph.bank(layout.KIND_RESONANT, Stage.HAMMERS, white, modes), 1.0


def _microphone(graph: Graph, microphones: Pickup, number: int, heard: Sequence[_Source]) -> int:
    """Add what one microphone hears of these sources, and return its row."""
    levels, zones = microphones.levels[number].tolist(), []
    for first in range(0, layout.KEYS, ZONE_KEYS):
        terms = [
            (source.row, sum(levels[source.first :][: source.keys]) / source.keys)
            for source in heard
            if first <= source.first < first + ZONE_KEYS
        ]
        if terms:
            late = [(microphones.delays_s[number, first], 1.0)]
            zones.append(graph.delay(Stage.DELAYS, terms, late))
    drive, modes = [(zone, 1.0) for zone in zones], graph.under_nyquist(microphones.modes(number))
    rings = [graph.bank(layout.KIND_RESONANT, Stage.BOARD, drive, each) for each in _banks(modes)]
    sound = [*((zone, microphones.direct[number]) for zone in zones), *((r, 1.0) for r in rings)]
    return graph.delay(Stage.ECHOES, sound, room.echoes(microphones, number))


def _banks(modes: Modes) -> list[Modes]:
    size = layout.BANK_MODES
    if 0 < len(modes) <= size:
        return [modes]
    return [modes[first : first + size] for first in range(0, len(modes), size)]
