"""Measures of whole music: one recording's figures, and a rendering's distance from it.

Audio here is (channels, frames) at `RATE` and at unit power, as `prepare` and `load` give it.
Figures are in dB, and arrays of six run over `OCTAVES`.
"""

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft, ndimage, signal

from gcnsynth.analysis.audio_files import opened
from gcnsynth.model.modes import Real

RATE = 16000  # many recordings hold nothing above 8 kHz but noise
OCTAVES = 125 * 2.0 ** np.arange(6)
HIGH_PASS = signal.butter(4, 40, "high", fs=RATE, output="sos")
RANGE_DB = 50  # what lies further under the loudest cells is the recording's noise

_HOP = 80  # 5 ms
_THIRDS = 62.5 * 2 ** (np.arange(20) / 3)
_MEL_SIZES = 512, 2048, 4096
_MOST_LAG_S = 0.3


def prepare(samples: ArrayLike, rate: int) -> Real:
    """Samples of (frames,) or (frames, channels), resampled, without rumble and at unit power."""
    audio = np.atleast_2d(np.asarray(samples, float).T)
    if not np.isfinite(audio).all() or not audio.any():
        raise ValueError("need finite samples that are not all silent")
    audio = signal.resample_poly(audio, RATE, rate, axis=1)
    return unit(signal.sosfilt(HIGH_PASS, audio))


def unit(audio: Real) -> Real:
    """The audio at unit power."""
    return np.asarray(audio / np.sqrt(np.mean(audio**2)))


def load(path: str | PathLike[str], seconds: float | None = None) -> Real:
    """A sound file, or its first seconds, prepared."""
    with opened(Path(path)) as file:
        samples = file.read(int(seconds * file.samplerate) if seconds else file.frames)
        return prepare(samples, file.samplerate)


def spectrogram(audio: Real, size: int, hop: int) -> tuple[Real, NDArray[Any]]:
    """Frequencies, and the channels' mean power as (frames, bins). Frame 0 is centred on time 0."""
    hz, spectra = _stft(audio, size, hop)
    return hz, np.mean(np.abs(spectra) ** 2, axis=0)


def mel_bands(size: int) -> tuple[Real, NDArray[np.float32]]:
    """The centres of the bands for a window of this size, and their shapes as (bins, bands)."""
    hz = fft.rfftfreq(size, 1 / RATE)
    edges = np.geomspace(750, 7700, min(size // 16, 128) + 2) - 700
    shapes = [np.interp(hz, edges[i : i + 3], [0, 1, 0]) for i in range(len(edges) - 2)]
    return edges[1:-1], np.array(shapes, np.float32).T


def octave_levels(audio: Real) -> Real:
    """Each octave's share of the power."""
    hz, cells = spectrogram(audio, 2048, 512)
    return _db(_bands(hz, cells, OCTAVES, 1).mean(0) / cells.sum(1).mean())


def side_over_middle(audio: Real) -> Real:
    """The power of left minus right over that of left plus right, by octave."""
    hz, (left, right) = _stft(audio, 2048, 1024)
    sides = [_bands(hz, abs(x) ** 2, OCTAVES, 1).sum(0) for x in (left - right, left + right)]
    return _db(sides[0] / sides[1])


def mono_loss(audio: Real) -> float:
    """How much weaker the channels' mean is than the channels. Unrelated sides lose 3 dB."""
    return float(_db(np.mean(audio**2)) - _db(np.mean(audio.mean(axis=0) ** 2)))


def crest(audio: Real) -> float:
    """The level that one sample in 10,000 exceeds, over unit power."""
    return float(_db(np.percentile(audio**2, 99.99)))


def modulation(audio: Real) -> tuple[float, float]:
    """How deeply the octaves from 500 Hz to 2 kHz swell and fade, at 2 to 8 and 8 to 32 Hz."""
    swell = np.sqrt(_bands(*spectrogram(audio, 256, _HOP), OCTAVES[2:5], 1))
    rates, depth = signal.welch(swell / swell.mean(0), RATE / _HOP, nperseg=400, axis=0)
    slow, fast = (
        float(_db(depth[(rates >= low) & (rates < 4 * low)].sum(0).mean() * rates[1]))
        for low in (2, 8)
    )
    return slow, fast


def loudness_range(audio: Real) -> float:
    """From the 10th to the 95th percentile of the level over 400 ms."""
    power = ndimage.uniform_filter1d(np.mean(audio**2, axis=0), RATE * 2 // 5)[::800]
    return float(np.ptp(np.percentile(_db(power.clip(0)), [10, 95])))


def valleys(audio: Real) -> Real:
    """By octave, the median bin over the mean bin in the louder frames: what fills the gaps."""
    hz, cells = spectrogram(audio, 2048, 512)
    loud = cells[cells.sum(1) > np.median(cells.sum(1))]
    octaves = (loud[:, inside] for inside in _inside(hz, OCTAVES, 1).T)
    return np.array([np.median(_db(np.median(bins, 1) / bins.mean(1))) for bins in octaves])


def describe(audio: Real) -> dict[str, float | Real]:
    """All figures of one recording, by name."""
    slow, fast = modulation(audio)
    figures: dict[str, float | Real] = {
        "loudness range": loudness_range(audio),
        "crest": crest(audio),
        "modulation 2-8 Hz": slow,
        "modulation 8-32 Hz": fast,
        "spectrum": octave_levels(audio),
        "between partials": valleys(audio),
    }
    if len(audio) == 2:
        figures["side/middle"] = side_over_middle(audio)
    return figures


class Recording:
    """A real recording, measured once, to compare renderings of the same MIDI with."""

    def __init__(self, audio: Real) -> None:
        self.audio = audio

    @cached_property
    def octave_levels(self) -> Real:
        """Each octave's share of the power."""
        return octave_levels(self.audio)

    def lag_s(self, other: Real, most_s: float = _MOST_LAG_S) -> float:
        """How much later the notes come here than in the other, to 5 ms."""
        here, there = self._onsets, _onsets(other)
        lags = signal.correlation_lags(len(here), len(there)) * _HOP / RATE
        match = signal.correlate(here, there)
        return float(lags[np.argmax(np.where(abs(lags) <= most_s, match, -np.inf))])

    def align(self, other: Real, lag_s: float | None = None) -> Real:
        """The other, at this recording's times, length and power. A known lag saves the search."""
        lag = round(RATE * (self.lag_s(other) if lag_s is None else lag_s))
        frames = self.audio.shape[1]
        return unit(np.pad(other, ((0, 0), (max(lag, 0), frames)))[:, max(-lag, 0) :][:, :frames])

    def equalise(self, aligned: Real) -> Real:
        """The other, given this recording's long-term third-octave spectrum."""
        gain = np.sqrt(self._thirds / _thirds(aligned)).clip(0.1, 10)
        hz, gains = np.r_[0, _THIRDS, RATE / 2], np.r_[gain[0], gain, gain[-1]]
        taps = signal.firwin2(2049, hz, gains, fs=RATE)
        return np.asarray(signal.oaconvolve(aligned, taps[None], "same", axes=1))

    def octave_errors(self, aligned: Real) -> Real:
        """How much louder each octave is in the other, at the same total power."""
        return octave_levels(aligned) - self.octave_levels

    def distance(self, aligned: Real) -> float:
        """The mean gap between log-mel spectrograms of 32, 128 and 256 ms, where either sounds."""
        errors = []
        for size, (here, floor) in zip(_MEL_SIZES, self._mels, strict=True):
            there = _log_mel(aligned, size)
            gaps = np.abs(here.clip(floor) - there.clip(floor))
            errors.append(gaps[np.maximum(here, there) > floor].mean())
        return float(np.mean(errors))

    def compare(self, aligned: Real) -> dict[str, float | Real]:
        """The other's distances and figures. All but two are taken after `equalise`."""
        matched = self.equalise(aligned)
        return {
            "mel distance": self.distance(aligned),
            "mel, after EQ": self.distance(matched),
            **describe(matched),
            "spectrum": octave_levels(aligned),
        }

    @cached_property
    def _onsets(self) -> Real:
        return _onsets(self.audio)

    @cached_property
    def _thirds(self) -> Real:
        return _thirds(self.audio)

    @cached_property
    def _mels(self) -> list[tuple[Real, float]]:
        mels = (_log_mel(self.audio, size) for size in _MEL_SIZES)
        return [(mel, float(np.percentile(mel, 99)) - RANGE_DB) for mel in mels]


def _db(power: ArrayLike) -> Real:
    """A level, with a floor 120 dB under the music."""
    return np.asarray(10 * np.log10(np.add(power, 1e-12)))


def _stft(audio: Real, size: int, hop: int) -> tuple[Real, NDArray[np.complex64]]:
    padded = np.pad(audio.astype(np.float32), ((0, 0), (size // 2, size // 2)))
    frames = np.lib.stride_tricks.sliding_window_view(padded, size, axis=1)[:, ::hop]
    window = (signal.get_window("hann", size) / size).astype(np.float32)
    return fft.rfftfreq(size, 1 / RATE), fft.rfft(frames * window)


def _inside(hz: Real, centres: Real, octaves: float) -> NDArray[np.bool]:
    return np.asarray(np.abs(np.log2(np.maximum(hz, 1)[:, None] / centres)) < octaves / 2)


def _bands(hz: Real, cells: NDArray[Any], centres: Real, octaves: float) -> Real:
    return np.asarray(cells @ _inside(hz, centres, octaves).astype(np.float32))


def _thirds(audio: Real) -> Real:
    return np.asarray(_bands(*spectrogram(audio, 4096, 2048), _THIRDS, 1 / 3).mean(0))


def _log_mel(audio: Real, size: int) -> Real:
    return _db(spectrogram(audio, size, size // 4)[1] @ mel_bands(size)[1])


def _onsets(audio: Real) -> Real:
    """The spectral flux, less its mean."""
    levels = _db(_bands(*spectrogram(audio, 512, _HOP), OCTAVES[1:], 1) + 1e-5)
    flux = np.diff(levels, axis=0).clip(0).sum(axis=1)
    return np.asarray(flux - flux.mean())
