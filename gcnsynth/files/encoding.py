"""The types and sample formats of audio files, and the conversion of floats to those formats."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gcnsynth.errors import OptionError
from gcnsynth.tables import Audio

TYPES = ("wav", "flac", "ogg", "mp3")
SAMPLE_BYTES = {"pcm16": 2, "pcm24": 3, "float": 4}

_SUFFIXES = {f".{name}": name for name in TYPES} | {".wave": "wav", ".oga": "ogg"}
_FORMATS = {"wav": ("pcm24", "pcm16", "float"), "flac": ("pcm24", "pcm16")}  # the default first
_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_FLAC_ANY_RATE = 65535  # above it, a frame's header counts in tens of hertz

_DITHER_SEED = 0
_DITHER_SAMPLES = 500_009  # odd, so in stereo it comes round only after 10 s


@dataclass(frozen=True, kw_only=True)
class Encoding:
    """The file's type, and what is done to the audio on its way there."""

    type: str = "wav"
    format: str | None = None  # of the samples; none means the type's default
    mono: bool = False
    normalize: bool = False

    def __post_init__(self) -> None:
        name, formats = self.type.upper(), _FORMATS.get(self.type, ())
        if self.format is None:
            object.__setattr__(self, "format", formats[0] if formats else "float")
        elif not formats:
            raise OptionError(f"{name} has no sample format: leave out --format")
        elif self.format not in formats:
            raise OptionError(f"{name} holds {' or '.join(formats)}, not {self.format}")

    @property
    def channels(self) -> int:
        """How many the file has."""
        return 1 if self.mono else 2

    @property
    def sample_bytes(self) -> int:
        """The size of a sample, before any compression."""
        return SAMPLE_BYTES[self.format or "float"]

    def check_rate(self, rate: int) -> None:
        """Raise if the type cannot hold audio at this rate."""
        if self.type == "mp3" and rate not in _MP3_RATES:
            rates = ", ".join(map(str, _MP3_RATES))
            raise OptionError(f"MP3 cannot take a rate of {rate} Hz, only {rates}")
        if self.type == "flac" and rate > _FLAC_ANY_RATE and rate % 10:
            raise OptionError(f"over {_FLAC_ANY_RATE} Hz, FLAC takes only multiples of 10 Hz")


def type_of(path: Path) -> str | None:
    """The type that a file's suffix names."""
    return _SUFFIXES.get(path.suffix.lower())


class Quantizer:
    """Rounds a stream that stays under full scale, as the limiter's output does.

    The result does not depend on how the stream is cut into chunks. Each is valid until the next
    call. NumPy releases the GIL for all the work, and is several times faster than libsndfile.
    """

    def __init__(self, sample_bytes: int) -> None:
        self._bytes = sample_bytes
        self._dithered = 0  # samples
        self._scratch = np.empty((2, 0), "<i4")

    def integers(self, audio: Audio) -> NDArray[np.int32]:
        """The nearest steps. 16 bits get triangular dither, except in digital silence."""
        samples = audio.reshape(-1)
        if self._scratch.shape[1] < len(samples):
            self._scratch = np.empty((2, len(samples)), "<i4")
        steps = self._scratch[0, : len(samples)].view(np.float32)
        whole = self._scratch[1, : len(samples)]
        np.multiply(samples, np.float32(2 ** (8 * self._bytes - 1)), out=steps)
        if self._bytes == 2:
            self._add_dither(steps)
        np.rint(steps, out=whole, casting="unsafe")
        return whole

    def raw(self, audio: Audio) -> memoryview:
        """The little-endian bytes that a WAV file holds."""
        if self._bytes == 4:
            return np.ascontiguousarray(audio, "<f4").reshape(-1).view(np.uint8).data
        whole = self.integers(audio)
        if self._bytes == 2:
            return whole.astype("<i2").view(np.uint8).data
        # Words stored three bytes apart are far quicker than single bytes. NumPy goes through them
        # in the order of memory, so each word's spare byte gives way to the next word's first.
        # Its source (array_assign_array.c) turns back only for a target that overlaps the samples.
        packed = self._scratch[0].view(np.uint8)
        np.copyto(np.ndarray(len(whole), "<i4", packed, strides=(3,)), whole)
        return memoryview(packed.data)[: 3 * len(whole)]

    def _add_dither(self, steps: NDArray[np.float32]) -> None:
        silent, rest = steps == 0, steps
        while len(rest):
            noise = _dither()[self._dithered % _DITHER_SAMPLES :][: len(rest)]
            rest[: len(noise)] += noise
            rest, self._dithered = rest[len(noise) :], self._dithered + len(noise)
        steps[silent] = 0


@functools.cache
def _dither() -> NDArray[np.float32]:
    """It goes round, since drawing it anew would take longer than all else after the kernel."""
    noise = np.random.default_rng(_DITHER_SEED).random((2, _DITHER_SAMPLES), np.float32)
    return np.asarray(noise[0] - noise[1])
