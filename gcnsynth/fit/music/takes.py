"""Recordings with their MIDI: pairs of files, read and brought into step, or refused."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from scipy import ndimage

from gcnsynth import midi
from gcnsynth.analysis import alignment, music
from gcnsynth.analysis.audio_files import opened
from gcnsynth.analysis.played_notes import PlayedNotes
from gcnsynth.errors import FitError
from gcnsynth.fit.music.pairs import Pair
from gcnsynth.midi import Performance, protocol
from gcnsynth.model.modes import Real
from gcnsynth.preset.schema import RULES

MOST_S = 600.0  # of music in all
LEAST_S = 10.0  # of one take

_MOST_TAKES = 10
_MOST_OFFSET_S = 300.0  # MIDI is read for so much longer than the longest recording
_LEAST_NOTES = 20
_LEAST_FOUND = 0.5  # of the notes that fall within the recording
_RINGING_S = 1.0  # after the last note
_SAME_PITCH_CENTS = 25.0
_USABLE = 0.45  # of the sample rate


@dataclass(frozen=True, eq=False)
class Take:
    """A recording, as `music.prepare` gives it, and its keys and pedals at the same times."""

    name: str
    audio: Real
    performance: Performance
    spans: tuple[tuple[float, float], ...]  # where the two match, in seconds
    pitch_hz: float  # A4, to some ten cents
    top_hz: float  # the highest frequency that the file can hold
    guessed_s: float = 0.0  # for which a pedal is down that the MIDI did not have

    @cached_property
    def notes(self) -> PlayedNotes:
        """Those of the performance."""
        return PlayedNotes(self.performance)

    @property
    def seconds(self) -> float:
        """The length of the spans."""
        return sum(end - start for start, end in self.spans)

    def delayed(self, times_s: Real, lags_s: Real) -> Self:
        """With the MIDI later by a lag that is given at some times."""
        return replace(self, performance=_delayed(self.performance, times_s, lags_s))

    def pedalled(self, presses_s: Real) -> Self:
        """With the sustain pedal down between the times in each row."""
        old = self.performance
        pedal = [(protocol.CONTROL_CHANGE, protocol.SUSTAIN, depth) for depth in (127, 0)]
        times = np.append(old.times, presses_s)
        messages = np.vstack(
            [old.messages, np.tile(np.array(pedal, np.uint8), (len(presses_s), 1))]
        )
        order = np.argsort(times, kind="stable")
        new = replace(old, times=times[order], messages=messages[order])
        return replace(self, performance=new, guessed_s=float(np.diff(presses_s).sum()))


def read(pair: Pair, most_s: float = MOST_S) -> tuple[Take, list[str]]:
    """The take in the first seconds of a recording, and what the user should know about it."""
    performance = midi.load(pair.midi)
    notices = [f"{pair.midi}: {line}" for line in (*performance.warnings, *performance.notices)]
    performance = _keys_and_pedals(performance, most_s + _MOST_OFFSET_S)
    notes = PlayedNotes(performance)
    if len(notes.key) < _LEAST_NOTES:
        raise FitError(
            f"{pair.midi}: it has {len(notes.key)} notes, and a fit needs {_LEAST_NOTES}"
        )
    audio, rate = _audio(pair.audio, most_s)
    found = alignment.align(audio, notes)
    performance = _delayed(performance, found.times_s, found.lags_s)
    spans = _spans(pair, found, PlayedNotes(performance), audio.shape[1] / music.RATE)

    pitch_hz = 440 * 2 ** ((found.semitones + found.cents / 100) / 12)
    rule = RULES["tuning.concert_pitch_hz"]
    if not rule.low <= pitch_hz <= rule.high:
        way = "higher" if found.semitones > 0 else "lower"
        raise FitError(
            f"{pair.audio}: it is {abs(found.semitones)} semitones {way} than {pair.midi}; "
            "transpose the MIDI, or check the recording's sample rate"
        )
    take = Take(pair.audio.name, audio, performance, spans, pitch_hz, _USABLE * rate)
    times, lags = found.times_s[found.found], found.lags_s[found.found]
    drift = (lags[-1] - lags[0]) / max(times[-1] - times[0], alignment.CHUNK_S)
    notices.append(
        f"{pair.audio}: {take.seconds:.0f} s match the MIDI, with an offset of "
        f"{lags[0] - drift * times[0]:+z.2f} s and a drift of {100 * drift:+z.2f} %"
    )
    return take, notices


def read_all(pairs: Sequence[Pair]) -> tuple[list[Take], list[str]]:
    """Up to `MOST_S` of takes of one piano, shared evenly among the pairs."""
    some = np.unique(np.linspace(0, len(pairs) - 1, _MOST_TAKES).round()).astype(int)
    lengths = np.array([_seconds(pairs[n].audio) for n in some])
    # Short takes leave their share to the long ones.
    longest = np.arange(MOST_S, 0, -1)
    most_s = longest[np.argmax(np.minimum(lengths, longest[:, None]).sum(axis=1) <= MOST_S)]
    takes, notices = [], []
    for number in some:
        take, lines = read(pairs[number], most_s)
        takes.append(take)
        notices += lines
    if len(some) < len(pairs) or most_s < lengths.max():
        notices.append(
            f"ten minutes are enough: the first {most_s:.0f} s of {len(some)} takes count"
        )
    low, high = (end(takes, key=lambda take: take.pitch_hz) for end in (min, max))
    if 1200 * np.log2(high.pitch_hz / low.pitch_hz) > _SAME_PITCH_CENTS:
        raise FitError(
            f"these are not one piano: A4 is near {low.pitch_hz:.0f} Hz in {low.name}, "
            f"and near {high.pitch_hz:.0f} Hz in {high.name}"
        )
    return takes, notices


def _seconds(path: Path) -> float:
    with opened(path) as file:
        return float(file.frames / file.samplerate)


def _audio(path: Path, most_s: float) -> tuple[Real, int]:
    with opened(path) as file:
        samples, rate = file.read(round(most_s * file.samplerate), always_2d=True), file.samplerate
    if len(samples) < LEAST_S * rate:
        raise FitError(f"{path}: it lasts {len(samples) / rate:.1f} s, and a fit needs {LEAST_S:g}")
    if not np.isfinite(samples).all() or not samples.any():
        raise FitError(f"{path}: it is silent, or its samples are not numbers")
    # One microphone that was saved in stereo says nothing about width.
    if samples.shape[1] == 2:
        (left, both), (_, right) = samples.T @ samples
        if both**2 >= 0.99 * left * right or min(left, right) < 1e-3 * max(left, right):
            samples = samples[:, int(right > left)]
    return music.prepare(samples, rate).astype(np.float32), rate


def _keys_and_pedals(performance: Performance, end_s: float) -> Performance:
    """Without what a real piano does not obey, such as volume, and without the far end."""
    kind, number = performance.messages[:, 0] & protocol.KIND_MASK, performance.messages[:, 1]
    kept = (kind != protocol.CONTROL_CHANGE) | ~np.isin(number, list(protocol.FULL_LEVELS))
    kept &= performance.times < end_s
    return Performance(
        performance.times[kept],
        performance.messages[kept],
        min(performance.end, end_s),
        foresight=performance.foresight,
    )


def _delayed(performance: Performance, times_s: Real, lags_s: Real) -> Performance:
    times = np.append(performance.times, performance.duration)
    times = np.maximum.accumulate(times + np.interp(times, times_s, lags_s))
    return replace(performance, times=times[:-1], duration=float(times[-1]))


def _spans(
    pair: Pair, found: alignment.Alignment, notes: PlayedNotes, length_s: float
) -> tuple[tuple[float, float], ...]:
    """The runs of chunks that were found, within the recording. Raises if they are too few."""
    middles, spans = found.times_s + found.lags_s, []
    for (run,) in ndimage.find_objects(ndimage.label(found.found)[0]):
        start, end = middles[run][[0, -1]] + np.array([-0.5, 0.5]) * alignment.CHUNK_S
        if run.stop == len(middles):
            end = notes.start[-1] + _RINGING_S
        if min(end, length_s) - max(start, 0) >= alignment.CHUNK_S:
            spans.append((float(max(start, 0)), float(min(end, length_s))))
    due = np.count_nonzero((notes.start >= 0) & (notes.start < length_s))
    heard = sum(np.count_nonzero((notes.start >= a - 0.1) & (notes.start < b)) for a, b in spans)
    if not heard:
        raise FitError(
            f"{pair.audio}: the notes of {pair.midi} are not heard in it, at any offset or pitch; "
            "the MIDI must be of this very performance"
        )
    if heard < max(_LEAST_FOUND * due, _LEAST_NOTES) or np.ptp(spans, axis=1).sum() < LEAST_S:
        raise FitError(
            f"{pair.audio}: only {heard} of the {due} notes of {pair.midi} are in step with it, "
            f"from {spans[0][0]:.0f} to {spans[-1][1]:.0f} s; a fit needs half of them, and "
            f"{LEAST_S:g} s, of the same performance without cuts"
        )
    return tuple(spans)
