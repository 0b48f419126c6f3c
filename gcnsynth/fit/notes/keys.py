"""Which key and velocity each note is: by its sound, checked against its name."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gcnsynth.analysis.pitch import Pitch
from gcnsynth.fit.notes.clips import Clip
from gcnsynth.midi.protocol import HIGHEST_KEY, LOWEST_KEY
from gcnsynth.preset.schema import RULES

USUAL_VELOCITY = 80

_PURE = 0.7  # under this, a sound is a chord, or a note that its knock drowns
_LIKELY = 0.55  # a name stands if its pitch has this salience
_REACH = 0.7  # semitones around a key's place, and more at the ends of the keyboard
_PITCH = RULES["tuning.concert_pitch_hz"]
_LEVELS_DB = {32: -19.0, 48: -11.0, 64: -5.0, USUAL_VELOCITY: 0.0, 96: 4.0, 112: 7.0}  # of a grand


class Tuning(NamedTuple):
    """How sounds, names and keys are related."""

    semitones: float  # from A4 = 440 Hz up to the piano's pitch
    shift: int  # from a name up to its key

    @property
    def hz(self) -> float:
        """The pitch of A4."""
        return float(440 * 2 ** (self.semitones / 12))


def tuning_of(pitches: Mapping[Clip, Pitch], stated_hz: float | None) -> Tuning:
    """Names that are all off by whole octaves, or by more than any piano's pitch, are shifted."""
    clear = {c: p for c, p in pitches.items() if p.purity >= _PURE} or pitches
    heard = {clip: _unstretched(pitch.best + clip.cents / 100) for clip, pitch in clear.items()}
    expected = _semitones(stated_hz or 440)
    # The middle of the keyboard is tuned most exactly.
    pitch = np.array(list(heard.values()))
    turns = np.exp(2j * np.pi * (pitch - expected) - ((pitch - 66) / 30) ** 2)
    nearest = expected + float(np.angle(turns.sum())) / (2 * np.pi)
    gaps = [round(at - nearest) - clip.key for clip, at in heard.items() if clip.key is not None]
    gap = max(sorted(set(gaps), key=abs), key=gaps.count, default=0)
    if gaps.count(gap) < len(gaps) / 2:  # the names mean nothing
        return Tuning(nearest, 0)
    octaves = 12 * round(gap / 12)
    named = nearest + gap - octaves
    if stated_hz is None and _semitones(_PITCH.low) <= named <= _semitones(_PITCH.high):
        return Tuning(named, octaves)
    return Tuning(nearest, gap)


def key_of(clip: Clip, pitch: Pitch, tuning: Tuning) -> int | None:
    """None if the sound is no single key of a piano."""
    offset = tuning.semitones - clip.cents / 100
    if clip.key is not None and LOWEST_KEY <= (key := clip.key + tuning.shift) <= HIGHEST_KEY:
        stretch = _stretch(key)
        if pitch.near(key + stretch + offset, _REACH + abs(stretch)) >= _LIKELY:
            return key
    at = _unstretched(pitch.best - offset)
    key = min(max(round(at), LOWEST_KEY), HIGHEST_KEY)
    return key if pitch.purity >= _PURE and abs(at - key) < 1 else None


def velocities(levels_db: Mapping[Clip, float]) -> dict[Clip, int]:
    """For takes of one key that have none: mezzo forte, and steps up and down by their levels."""
    middle = float(np.median(list(levels_db.values())))
    return {
        clip: min(_LEVELS_DB, key=lambda velocity: abs(middle + _LEVELS_DB[velocity] - db))
        for clip, db in levels_db.items()
    }


def _semitones(hz: float) -> float:
    return float(12 * np.log2(hz / 440))


def _stretch(pitch: float) -> float:
    """By how many semitones tuners usually leave a key sharp."""
    return 0.3 * ((pitch - 66) / 42) ** 3


def _unstretched(pitch: float) -> float:
    return pitch - _stretch(pitch)
