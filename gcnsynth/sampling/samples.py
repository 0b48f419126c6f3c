"""Plays the model one key at a time, and makes of it the samples that a sampler needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from gcnsynth.engine.options import MOST_GAIN_DB, Sound
from gcnsynth.engine.rendering import Rendering
from gcnsynth.engine.score import Score
from gcnsynth.engine.span import Span
from gcnsynth.layout import BLOCK
from gcnsynth.midi import Performance
from gcnsynth.midi.protocol import (
    CONTROL_CHANGE,
    DATA_MAX,
    NOTE_OFF,
    NOTE_ON,
    SILENT_VELOCITY,
    SUSTAIN,
)
from gcnsynth.model.modes import Real
from gcnsynth.tables import Audio, Tables

VELOCITIES = range(SILENT_VELOCITY + 1, DATA_MAX + 1)
HOLD_S = 0.4  # of the note after which the ring is taken

_Message = tuple[float, int, int, int]  # seconds, status and data

_LOWEST_EDGE = 20  # softer blows differ in little but level, so they share the lowest layer
_LEVEL_S = 0.5  # a note's level is that of its start
_LEVEL_REACH = 0.3  # from any velocity to a measured one, in the logarithm of hammer speed
_NOTE_S, _RESONANCE_S, _RING_S = 20.0, 6.0, 4.0  # the longest samples
_FALL = 1e-6  # of power: a sample ends 60 dB under the start of its note
_CELL_S = 0.1
_FADED_SHARE = 0.2
_LEAD_BLOCKS = 48  # in which the pedal lifts the dampers before a blow
_RELEASES_S = np.geomspace(0.05, 8, 45)
_RELEASE_NEPERS = 9.0  # by which sfizz's envelope falls in its release time, as ARIA's does
_RELEASE_VELOCITY = 64


class Kind(Enum):
    """What a sample holds."""

    NOTE = "note"  # a key that is held, without pedal
    RESONANCE = "resonance"  # what the other strings add to it when the pedal is down
    RING = "ring"  # the room and the undamped strings after it is released
    DAMPER = "damper"
    PEDAL_DOWN = "pedal-down"
    PEDAL_UP = "pedal-up"


@dataclass(frozen=True)
class Layer:
    """The velocities that share a sample, and the one at which it is played."""

    velocities: range
    velocity: int


@dataclass(frozen=True)
class Sample:
    """A sound, and when and how a sampler is to play it."""

    kind: Kind
    key: int | None = None
    layer: Layer | None = None
    gains: Real | None = None  # on the audio, for each of the layer's velocities
    release_s: float | None = None  # none if nothing stops it
    decay_db_s: float = 0.0  # by which it is softer for each second that its note has sounded

    @property
    def name(self) -> str:
        """Its file's, without the suffix."""
        if self.kind is Kind.NOTE and self.layer:
            return f"k{self.key:03}_v{self.layer.velocity:03}"
        return self.kind.value + (f"-{self.key:03}" if self.key else "")


def layers(count: int) -> list[Layer]:
    """So many even steps from soft to loud."""
    edges = np.linspace(_LOWEST_EDGE, VELOCITIES.stop, count + 1).round().astype(int).tolist()
    lows = VELOCITIES.start, *edges[1:-1]
    return [
        Layer(range(low, stop), (edge + stop) // 2)
        for low, edge, stop in zip(lows, edges[:-1], edges[1:], strict=True)
    ]


class SampleRenderer:
    """Records one instrument. Any number of threads may use it at once.

    Audio is at the model's own level, `gain` included, and has not met the limiter.
    """

    def __init__(self, sound: Sound, layers: Sequence[Layer]) -> None:
        self._rate, self._layers = sound.rate, layers
        self._highest_damper = sound.instrument.dampers.highest_key
        self._sound = replace(sound, gain=-MOST_GAIN_DB)
        self._gain = np.float32(10 ** ((sound.gain + MOST_GAIN_DB) / 20))
        tables = sound.tables()
        self._strings = _without(tables, "damper_noise", "pedal_noise")
        self._action = _without(tables, "speed")
        self._lead_s = _LEAD_BLOCKS * BLOCK / tables.rate
        self._speeds = np.log(tables.touch["speed"])
        self._typical = min(layers, key=lambda layer: abs(layer.velocity - 85)).velocity
        self._probes = self._between([layer.velocity for layer in layers])

    def key(self, key: int) -> Iterator[tuple[Sample, Audio]]:
        """All samples of one key."""
        notes = {
            each.velocity: self._note(key, each.velocity, _NOTE_S, until_quiet=True)
            for each in self._layers
        }
        heard = notes | {v: self._note(key, v, _LEVEL_S) for v in self._probes}
        known = sorted(heard)
        powers = np.log([self._start_power(heard[velocity]) for velocity in known])
        # The level is nearly a power of the hammer's speed, whatever the preset's velocity curve.
        order = np.argsort(self._speeds[known])
        levels = np.exp(np.interp(self._speeds, self._speeds[known][order], powers[order]) / 2)

        def sample(kind: Kind, layer: Layer, release_s: float | None) -> Sample:
            gains = levels[layer.velocities] / levels[layer.velocity]
            return Sample(kind, key, layer, gains, release_s)

        whole, held = Layer(VELOCITIES, self._typical), notes[self._typical]
        floor = _FALL * self._start_power(held)
        release_s, ring = self._release(key, held)
        damped = key <= self._highest_damper
        for layer in self._layers:
            note = sample(Kind.NOTE, layer, release_s if damped else None)
            yield note, self._ended(notes[layer.velocity])
        pedalled = self._note(key, self._typical, _RESONANCE_S, pedal=True)
        resonance = sample(Kind.RESONANCE, whole, release_s)
        yield resonance, self._ended(pedalled - _padded(held, len(pedalled)), floor)
        if damped:
            decay_db_s = self._decay_db_s(held)
            ringing = replace(sample(Kind.RING, whole, None), decay_db_s=decay_db_s)
            yield ringing, self._ended(ring * np.float32(10 ** (decay_db_s * HOLD_S / 20)), floor)
            # The model's noise depends on the time, so the dampers of a chord are not all alike.
            at_s = key / 100
            messages = (0.0, NOTE_ON, key, 64), (at_s, NOTE_OFF, key, _RELEASE_VELOCITY)
            yield Sample(Kind.DAMPER, key), self._ended(self._play(self._action, messages, _RING_S))

    def pedal(self) -> Iterator[tuple[Sample, Audio]]:
        """The noises of the sustain pedal."""
        down, up = (0.0, CONTROL_CHANGE, SUSTAIN, DATA_MAX), (_NOTE_S, CONTROL_CHANGE, SUSTAIN, 0)
        for kind, messages in (Kind.PEDAL_DOWN, [down]), (Kind.PEDAL_UP, [down, up]):
            yield Sample(kind), self._ended(self._play(self._action, messages, _RING_S))

    def _between(self, velocities: list[int]) -> list[int]:
        """Further velocities to measure, so that the level is known at all of them."""
        known = sorted({VELOCITIES[0], *velocities, VELOCITIES[-1]})
        for velocity in VELOCITIES:
            if np.abs(self._speeds[known] - self._speeds[velocity]).min() > _LEVEL_REACH:
                known.append(velocity)
        return sorted({*known} - {*velocities})

    def _release(self, key: int, held: Audio) -> tuple[float, Audio]:
        """The envelope that is most like the damper, and the sound that it leaves out."""
        if key > self._highest_damper:
            return _RING_S, held[:0]
        up = HOLD_S, NOTE_OFF, key, _RELEASE_VELOCITY
        released = self._play(self._strings, [(0.0, NOTE_ON, key, self._typical), up], _RING_S)
        rest = _padded(held[round(HOLD_S * self._rate) :], len(released))
        nepers = np.arange(len(rest), dtype=np.float32) * np.float32(_RELEASE_NEPERS / self._rate)
        # The squared error of each envelope, less a constant, from sums over short cells.
        cells = np.arange(0, len(rest), self._rate // 500)
        own, shared = (np.add.reduceat((rest * x).sum(axis=1), cells) for x in (rest, released))
        envelopes = np.exp(-nepers[cells] / _RELEASES_S[:, None])
        release_s = round(
            _RELEASES_S.item(np.argmin(envelopes**2 @ own - 2 * envelopes @ shared)), 3
        )
        envelope = np.exp(-nepers / release_s)[:, None]
        # After a note of another length the two are out of phase, so the ring waits for the fade.
        return release_s, (released - rest * envelope) * (1 - envelope) ** 2

    def _decay_db_s(self, held: Audio) -> float:
        """How fast a note dies in the second after the time at which its ring is taken."""
        powers = self._cell_powers(_padded(held, round((HOLD_S + 1) * self._rate)))
        early, late = powers[round(HOLD_S / _CELL_S) - 3 :][:3].mean(), powers[-3:].mean()
        return round(float(np.clip(10 * np.log10(early / max(late, early * _FALL)), 0, 30)), 1)

    def _note(
        self,
        key: int,
        velocity: int,
        seconds: float,
        *,
        pedal: bool = False,
        until_quiet: bool = False,
    ) -> Audio:
        down = [(0.0, CONTROL_CHANGE, SUSTAIN, DATA_MAX)] if pedal else []
        blow = self._lead_s if pedal else 0.0, NOTE_ON, key, velocity
        return self._play(self._strings, [*down, blow], seconds, until_quiet)

    def _play(
        self,
        tables: Tables,
        messages: Sequence[_Message],
        seconds: float,
        until_quiet: bool = False,
    ) -> Audio:
        """What is heard from the last message on."""
        rows, last_s = np.array(messages), messages[-1][0]
        # The engine ends a tail when it has died. The softest notes are below that from the start.
        end_s = last_s + (2 * _LEVEL_S if until_quiet else seconds)
        performance = Performance(rows[:, 0], rows[:, 1:].astype(np.uint8), end_s)
        span, first = Span(tail=None if until_quiet else 0), round(last_s * self._rate)
        audio, filled = np.empty((first + round(seconds * self._rate), 2), np.float32), 0
        score = Score(performance, self._sound, span, tables=tables)
        with Rendering(score, throughput=True, uncut=True) as chunks:
            for chunk in chunks:
                piece = audio[filled : filled + len(chunk)]
                np.multiply(chunk[: len(piece)], self._gain, out=piece)
                filled += len(piece)
                if filled == len(audio) or (until_quiet and self._has_died(audio[:filled])):
                    break
        return audio[first:filled]

    def _has_died(self, audio: Audio) -> bool:
        last = audio[-round(_LEVEL_S * self._rate) :]
        return self._start_power(last) < _FALL * self._start_power(audio)

    def _start_power(self, audio: Audio) -> float:
        return float(np.square(audio[: round(_LEVEL_S * self._rate)]).mean(dtype=float)) + 1e-30

    def _cell_powers(self, audio: Audio) -> Real:
        size = round(_CELL_S * self._rate)
        cells = audio[: len(audio) // size * size].reshape(-1, 2 * size)
        return np.asarray(np.einsum("ij,ij->i", cells, cells) / (2 * size), float)

    def _ended(self, audio: Audio, floor: float | None = None) -> Audio:
        """The audio for as long as it is over a floor of power, faded out. It may be empty."""
        floor = _FALL * self._start_power(audio) if floor is None else floor
        heard = np.flatnonzero(self._cell_powers(audio) > floor)
        if not len(heard):
            return audio[:0]
        audio = audio[: round(max(2 * _LEVEL_S, (heard[-1] + 1) * _CELL_S) * self._rate)].copy()
        fade = np.linspace(0, np.pi / 2, round(len(audio) * _FADED_SHARE), dtype=np.float32)
        audio[-len(fade) :] *= np.cos(fade)[:, None] ** 2
        return audio


def _without(tables: Tables, *fields: str) -> Tables:
    """The instrument with these amounts of its action too small to be heard."""
    touch = tables.touch.copy()
    for name in fields:
        touch[name] *= 1e-12  # not quite zero, since a hammer that stands still is no blow
    return replace(tables, touch=touch)


def _padded(audio: Audio, frames: int) -> Audio:
    return np.pad(audio[:frames], ((0, max(0, frames - len(audio))), (0, 0)))
