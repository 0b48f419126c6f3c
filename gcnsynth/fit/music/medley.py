"""Passages of takes, end to end, so that one run of the engine plays them all."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from gcnsynth.analysis import music
from gcnsynth.analysis.played_notes import PlayedNotes
from gcnsynth.engine.table_cache import build_tables
from gcnsynth.fit.music.takes import Take
from gcnsynth.fit.render_notes import RATE, play
from gcnsynth.midi import Performance, protocol
from gcnsynth.midi.keyboard_state import LET_GO, Foresight
from gcnsynth.model.modes import Real
from gcnsynth.preset import Preset

SIZE, HOP = 2048, 512
FRAME_S = HOP / music.RATE
BANDS_HZ, BANDS = music.mel_bands(SIZE)

Cells = NDArray[np.float32]  # (frames, bands)

_LEAD_S = 1.0, 3.0  # played before a passage: the least, and the most, if notes are held so long
_GAP_FRAMES = 4
_SKIP = 1e-8  # a fit sees only 50 dB, so modes may sleep sooner than usual
_HIGH_PASS = music.HIGH_PASS.astype(np.float32)
_QUIETEST, _NOISE_FRAMES, _OVER_NOISE = 2, 9, 2.5


class Passage(NamedTuple):
    """Some frames of a take."""

    take: Take
    first: int
    end: int

    @property
    def seconds(self) -> float:
        """Its length."""
        return (self.end - self.first) * FRAME_S

    @property
    def has_notes(self) -> bool:
        """Whether any is struck in it."""
        frames = self.take.notes.start / FRAME_S
        return bool(np.any((frames >= self.first) & (frames < self.end - 1)))


def cells(audio: Real) -> Cells:
    """The power in mel bands."""
    return np.asarray(music.spectrogram(audio, SIZE, HOP)[1] @ BANDS)


def floor(take: Take) -> NDArray[np.float32]:
    """For each band, the power under which the recording says only that the piano is no louder.

    It is set by the range that counts, or by the noise, which shows in the quietest moments.
    """
    power = cells(take.audio)
    steady = ndimage.uniform_filter1d(power[power.sum(axis=1) > 1e-8], _NOISE_FRAMES, axis=0)
    least = np.percentile(power, 99) * 10 ** (-music.RANGE_DB / 10)
    noise = ndimage.median_filter(np.percentile(steady, _QUIETEST, axis=0), 9)
    floors = np.where(take.top_hz > BANDS_HZ, np.maximum(least, _OVER_NOISE * noise), 1e9)
    return floors.astype(np.float32)


class Medley:
    """Each passage has a lead-in that does not count, in which its earlier notes are struck."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self.passages = passages
        self.firsts: list[int] = []  # the frame at which each starts to count
        times, messages, self.frames = [], [], 0
        for passage in passages:
            lead, own_times, own_messages = _played(passage)
            self.firsts.append(self.frames + lead)
            times.append(own_times + (self.firsts[-1] - passage.first) * FRAME_S)
            messages.append(own_messages)
            self.frames = self.firsts[-1] + passage.end - passage.first + _GAP_FRAMES
        half_pedal = any(p.take.performance.foresight.continuous_pedal for p in passages)
        self.performance = Performance(
            np.maximum.accumulate(np.concatenate(times).clip(0)),
            np.concatenate(messages),
            self.frames * FRAME_S,
            foresight=Foresight(continuous_pedal=half_pedal),
        )
        self.counted = np.concatenate(
            [at + np.arange(p.end - p.first) for at, p in zip(self.firsts, passages, strict=True)]
        )

    @cached_property
    def notes(self) -> PlayedNotes:
        """At the medley's times."""
        return PlayedNotes(self.performance)

    def play(self, preset: Preset, backend: str) -> Real:
        """The whole medley, filtered as `music.prepare` does, but at the preset's own level."""
        frames = np.rint(self.performance.times * RATE).astype(int)
        messages = np.column_stack([frames, self.performance.messages]).tolist()
        length, foresight = round(self.performance.duration * RATE), self.performance.foresight
        audio = play(build_tables(preset, RATE), messages, length, backend, _SKIP, foresight)
        audio = signal.resample_poly(np.ascontiguousarray(audio.T), music.RATE, RATE, axis=1)
        return np.asarray(signal.sosfilt(_HIGH_PASS, audio))

    def cells(self, preset: Preset, backend: str) -> Cells:
        """Those of the frames that count."""
        return np.asarray(cells(self.play(preset, backend))[self.counted])

    def beside(self, preset: Preset, backend: str) -> list[tuple[Real, Real]]:
        """Each passage as it was recorded, and as the preset plays it."""
        ours = self.play(preset, backend)
        return [
            (take.audio[:, first * HOP : end * HOP], ours[:, at * HOP : (at + end - first) * HOP])
            for at, (take, first, end) in zip(self.firsts, self.passages, strict=True)
        ]


def _played(passage: Passage) -> tuple[int, Real, NDArray[np.uint8]]:
    """The frames of the lead-in, and the messages from then until all is silenced."""
    take, start_s = passage.take, passage.first * FRAME_S
    times, messages, notes = take.performance.times, take.performance.messages, take.notes
    held_s = np.max(start_s - notes.start[notes.damped > start_s], initial=0)
    lead = int(np.clip(held_s, *_LEAD_S) / FRAME_S) + 1
    from_s, until_s = start_s - lead * FRAME_S, (passage.end + _GAP_FRAMES / 2) * FRAME_S
    first, end = np.searchsorted(times, [from_s, until_s])

    controls = np.flatnonzero(messages[:first, 0] & protocol.KIND_MASK == protocol.CONTROL_CHANGE)
    pedals = controls[np.isin(messages[controls, 1], protocol.PEDALS)]
    standing = sorted({tuple(messages[n, :2]): n for n in pedals}.values())
    own = np.append(np.array(standing, int), np.arange(first, end))
    stop = [*LET_GO, (protocol.CONTROL_CHANGE, protocol.ALL_SOUND_OFF, 0)]
    return (
        lead,
        np.append(times[own].clip(from_s), np.full(len(stop), until_s)),
        np.vstack([messages[own], np.array(stop, np.uint8)]),
    )
