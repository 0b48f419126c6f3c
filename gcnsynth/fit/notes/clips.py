"""A part of a sound file that should hold one note, and what its owner says of it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gcnsynth.analysis.audio_files import opened
from gcnsynth.model.modes import Real
from gcnsynth.tables import Audio

_MOST_S = 30


@dataclass(frozen=True)
class Clip:
    """Nothing in it has been checked against the sound."""

    file: Path
    key: int | None = None
    velocity: int | None = None
    start: int = 0  # frames
    frames: int | None = None
    gain_db: float = 0.0
    cents: float = 0.0  # by which a sampler would retune it
    at_s: float | None = None  # where it was found, in a recording of several notes
    overlaps: bool = False  # whether an earlier note still sounds
    decoded: Audio | None = field(default=None, compare=False)  # the whole file, if it cannot seek

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return self.file.name + ("" if self.at_s is None else f" at {self.at_s:.1f} s")

    def read(self) -> tuple[Real, int]:
        """Its samples as (channels, frames), and their rate."""
        with opened(self.file) as file:
            frames = min(self.frames or file.frames, _MOST_S * file.samplerate)
            if self.decoded is not None:
                return np.array(self.decoded[self.start :][:frames].T, float), file.samplerate
            if self.start:
                file.seek(min(self.start, file.frames))
            return np.asarray(file.read(frames, always_2d=True).T), file.samplerate
