"""What an audio file is to be like, and which combinations exist."""

from dataclasses import dataclass
from pathlib import Path

from gcnsynth.errors import OptionError

TYPES = ("wav", "flac", "ogg", "mp3")
SAMPLE_BYTES = {"pcm16": 2, "pcm24": 3, "float": 4}

_SUFFIXES = {f".{name}": name for name in TYPES} | {".wave": "wav", ".oga": "ogg"}
_FORMATS = {"wav": ("pcm24", "pcm16", "float"), "flac": ("pcm24", "pcm16")}  # the default first
_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_FLAC_ANY_RATE = 65535  # above it, a frame's header counts in tens of hertz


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
