"""Listens to each clip, leaves out what is no usable note, and measures the rest."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gcnsynth.analysis import note_extent as extent
from gcnsynth.analysis import note_table
from gcnsynth.analysis.conditions import CONDITIONS, Conditions
from gcnsynth.analysis.features import FULL_RATE, LEAST_RATE, MEASURED_S, Note, measure
from gcnsynth.analysis.note_table import Report, Source, Strike, measure_all, quiet
from gcnsynth.analysis.pitch import Pitch, pitch_of
from gcnsynth.analysis.spectra import decibels, from_onset
from gcnsynth.errors import FitError
from gcnsynth.fit.notes import keys, sources
from gcnsynth.fit.notes.clips import Clip
from gcnsynth.fit.notes.splitting import split
from gcnsynth.midi.protocol import DATA_MAX, SILENT_VELOCITY
from gcnsynth.model.modes import Real

_MOST_CLIPS, _LARGE = 5000, 100
_LISTENED_S = 8.0  # from the onset
_NOISY_DB, _VERY_NOISY_DB = 42.0, 22.0  # over the noise: of the usual note, and of any one
_DROWNED_DB = 8.0
_NAMED = 3  # files, in a notice
_NOT_A_NOTE = "there is no piano note in it, or more than one"


@dataclass(frozen=True, eq=False)
class _Heard:
    """What a first listen tells of a clip."""

    pitch: Pitch
    frames: slice  # to measure
    rate: int
    seconds: float  # from the onset
    level_db: float
    noise: Real  # as in `Conditions`
    clipped: bool
    pedalled: bool | None

    @property
    def clearance_db(self) -> float:
        return -float(decibels(self.noise @ np.gradient(extent.NOISE_HZ)))


def load(path: Path, pitch_hz: float | None = None, report: Report = quiet) -> Source:
    """Measure any source of notes, or read a table. Of a very large set, an even choice is taken.

    `pitch_hz` is about where A4 lies, if the user knows.
    """
    source = (
        note_table.load(path) if sources.is_table(path) else _Reading(path).run(pitch_hz, report)
    )
    if source.found == len(source.notes):
        return source
    choice = f"an even choice of {len(source.notes)} of the {source.found} notes is used"
    return source._replace(notices=(*source.notices, choice))


class _Reading:
    """One source of recordings, on its way to a table."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._notices: list[str] = []
        self._left_out: dict[str, list[Clip]] = {}  # for each cause

    def run(self, pitch_hz: float | None, report: Report) -> Source:
        def advance(doing: str) -> Callable[[float], None]:
            return lambda done: report(doing, done)

        clips, spare = _thinned(self._clips())
        outcomes = measure_all(clips, _outcome, advance("listening to the notes"))
        heard = {clip: each for clip, each in outcomes.items() if isinstance(each, _Heard)}
        for clip, cause in outcomes.items():
            if isinstance(cause, str):
                self._left_out.setdefault(cause, []).append(clip)
        self._check(len(heard), len(clips))
        tuning = keys.tuning_of({clip: each.pitch for clip, each in heard.items()}, pitch_hz)
        found = self._keys(heard, tuning, stated=pitch_hz is not None)
        self._check(len(found), len(clips))
        found = self._without(found, "it is clipped", (c for c in found if heard[c].clipped))
        overlapping = (clip for clip in found if clip.overlaps)
        found = self._without(found, "an earlier note still sounds, as with the pedal", overlapping)
        by_strike = self._strikes(found, heard)
        chosen = {strike: by_strike[strike] for strike in note_table.chosen(by_strike)}
        noisy = self._judge({clip: heard[clip] for clip in chosen.values()})

        def one(strike: Strike) -> Note:
            clip = chosen[strike]
            return _measured(clip, heard[clip], strike[0], tuning, noisy)

        notes = measure_all(list(chosen), one, advance("measuring the notes"))
        left_out = (f"left out {_listed(some)}: {why}" for why, some in self._left_out.items())
        return Source(notes, len(by_strike) + spare, (*left_out, *self._notices, _summary(notes)))

    def _clips(self) -> list[Clip]:
        named, brief = list(dict.fromkeys(sources.clips(self._path))), 0
        clips: list[Clip] = []
        for number, clip in enumerate(named):
            if len(clips) + len(named) - number > _MOST_CLIPS:
                raise FitError(f"{self._path}: it is over the limit of {_MOST_CLIPS} notes")
            some, more = [clip], 0
            if clip.file == self._path or (clip.key is None and not clip.start and not clip.frames):
                try:
                    some, more = split(clip)
                except FitError:
                    if len(named) == 1:  # among others it is left out, when it is listened to
                        raise
            clips += some
            brief += more
        if brief > 2 * len(clips):
            raise FitError(
                f"{self._path}: these are not separate notes, since most blows come within "
                f"{extent.LEAST_S} s of the next; for music, give its MIDI file as well"
            )
        if any(clip.at_s is not None for clip in clips):
            self._notices.append(f"{len(clips)} blows were found, and {brief} too brief for notes")
        return clips

    def _check(self, usable: int, count: int) -> None:
        """A few notes among much else are more likely chance than a piano."""
        if not usable or usable < count / 3:
            cause, clips = max(self._left_out.items(), key=lambda item: len(item[1]))
            if count == 1:
                raise FitError(f"{clips[0].file}: {cause}")
            share = f"only {usable}" if usable else "none"
            raise FitError(
                f"{self._path}: {share} of {count} sounds can be used; {_listed(clips)}: {cause}"
            )

    def _keys(
        self, heard: Mapping[Clip, _Heard], tuning: keys.Tuning, stated: bool
    ) -> dict[Clip, int]:
        found, renamed = {}, []
        for clip, each in heard.items():
            if (key := keys.key_of(clip, each.pitch, tuning)) is None:
                self._left_out.setdefault(_NOT_A_NOTE, []).append(clip)
                continue
            found[clip] = key
            if clip.key is not None and key != clip.key + tuning.shift:
                renamed.append(clip)
        if tuning.shift:
            size, unit = abs(tuning.shift), "semitone"
            if size % 12 == 0:
                size, unit = size // 12, "octave"
            self._notices.append(
                f"the notes sound {size} {unit}{'s' * (size > 1)} "
                f"{'higher' if tuning.shift > 0 else 'lower'} than they are named, "
                "so the names were corrected"
            )
        if renamed:
            self._notices.append(
                f"{_listed(renamed)}: the name does not match the sound, so the key was taken "
                f"from the sound ({found[renamed[0]]} for the first)"
            )
        if not stated and all(clip.key is None for clip in heard):
            self._notices.append(
                f"the notes have no names, so A4 is taken to be near {tuning.hz:.0f} Hz; "
                "if it is not, give --pitch"
            )
        elif not stated and abs(tuning.semitones) > 0.5:
            self._notices.append(
                f"by the names, A4 is near {tuning.hz:.0f} Hz; if they are wrong, give --pitch"
            )
        return found

    def _without(self, found: dict[Clip, int], flaw: str, some: Iterable[Clip]) -> dict[Clip, int]:
        """Leave out flawed notes, unless they are most of what there is."""
        if not (flawed := dict.fromkeys(some)):
            return found
        if len(flawed) > len(found) / 2:
            self._notices.append(f"{_listed(flawed)}: {flaw}, which will colour the preset")
            return found
        self._left_out[flaw] = list(flawed)
        return {clip: key for clip, key in found.items() if clip not in flawed}

    def _strikes(
        self, found: Mapping[Clip, int], heard: Mapping[Clip, _Heard]
    ) -> dict[Strike, Clip]:
        """Of several takes with one key and velocity, the first of the longest."""
        takes: dict[int, dict[Clip, float]] = {}
        for clip, key in found.items():
            if clip.velocity is None:
                takes.setdefault(key, {})[clip] = heard[clip].level_db
        guessed = {c: v for levels in takes.values() for c, v in keys.velocities(levels).items()}
        strikes: dict[Strike, Clip] = {}
        for clip in sorted(found, key=lambda clip: -min(round(heard[clip].seconds), 4)):
            velocity = guessed[clip] if clip.velocity is None else clip.velocity
            strikes.setdefault(
                (found[clip], min(max(velocity, SILENT_VELOCITY + 1), DATA_MAX)), clip
            )
        if guessed:
            self._notices.append(
                f"notes without a velocity are taken as {keys.USUAL_VELOCITY}, and several of one "
                "key as softer or louder by their levels"
            )
        return strikes

    def _judge(self, heard: Mapping[Clip, _Heard]) -> bool:
        """Report what limits the fit. Returns whether the recordings are noisy."""
        say, every = self._notices.append, heard.values()
        if tapped := [clip for clip, each in heard.items() if each.frames.start]:
            say(f"{_listed(tapped)}: a sound before the note was cut off")
        if (seconds := np.median([each.seconds for each in every])) < MEASURED_S / 2:
            say(f"the notes last about {seconds:.1f} s, which says little about their late decay")
        if (rate := min(each.rate for each in every)) < FULL_RATE:
            say(f"at a sample rate of {rate} Hz, the sound above {rate / 2000:.0f} kHz is a guess")
        pedals = [each.pedalled for each in every if each.pedalled is not None]
        if pedals and np.mean(pedals) > 0.5:
            say("other strings ring on, as if the pedal was down, which will colour the preset")
        if (clearance := np.median([each.clearance_db for each in every])) < _NOISY_DB:
            say(
                f"the noise is only {clearance:.0f} dB under the notes, and hides their faint parts"
            )
        return bool(clearance < _NOISY_DB)


def _thinned(clips: list[Clip]) -> tuple[list[Clip], int]:
    """Of a large library, only the notes that a fit will use, and the number of the others."""
    strikes = {(c.key, c.velocity) for c in clips if c.key is not None and c.velocity is not None}
    chosen = note_table.chosen(strikes)
    if len(chosen) < _LARGE:
        return clips, 0
    spare = strikes - {*chosen}
    return [clip for clip in clips if (clip.key, clip.velocity) not in spare], len(spare)


def _outcome(clip: Clip) -> _Heard | str:
    """What is heard, or why it is no note."""
    try:
        x, rate = clip.read()
    except FitError as error:
        return str(error).removeprefix(f"{clip.file}: ")
    if rate < LEAST_RATE:
        return f"its sample rate is under {LEAST_RATE} Hz"
    if not np.isfinite(x).all():
        return "some of its samples are not numbers"
    if not x.size or not np.ptp(x, axis=1).any():
        return "it is silent"
    clipped, whole = extent.is_clipped(x), x.shape[1]
    x = x - x.mean(axis=1, keepdims=True)
    start = extent.start_of(x, rate)
    onset = whole - from_onset(x[:, start:], rate).shape[1]
    x = x[:, : onset + round(_LISTENED_S * rate)]
    note = x[:, onset:]
    if note.shape[1] > extent.LEAST_S * rate:
        note = note[:, : extent.end_of(note, rate)]
    if note.shape[1] < (extent.LEAST_S + 0.02) * rate:
        return f"the sound lasts no more than {extent.LEAST_S} s"
    if not (pitch := pitch_of(note, rate)):
        return _NOT_A_NOTE
    seconds, end = note.shape[1] / rate, onset + note.shape[1]
    power = extent.start_power(note, rate)
    noise = extent.noise_of(x, rate, slice(onset, end)) / power
    frames = slice(start, end if seconds < MEASURED_S else whole)
    pedalled = extent.is_pedalled(note, rate, pitch.best)
    heard = _Heard(pitch, frames, rate, seconds, float(decibels(power)), noise, clipped, pedalled)
    return heard if heard.clearance_db > _DROWNED_DB else _NOT_A_NOTE


def _measured(clip: Clip, heard: _Heard, key: int, tuning: keys.Tuning, noisy: bool) -> Note:
    x, rate = clip.read()
    try:
        note = measure(x[:, heard.frames].T, rate, key, round(tuning.semitones - clip.cents / 100))
    except ValueError as error:
        raise FitError(f"{clip.file}: {error}") from error
    for feature, change in ("level_db", clip.gain_db), ("cents", clip.cents):
        if note[feature] is not None:
            note[feature] += change
    conditions = Conditions(heard.seconds if heard.seconds < MEASURED_S else None)
    if rate < FULL_RATE:
        conditions = replace(conditions, rate=rate)
    if noisy or heard.clearance_db < _VERY_NOISY_DB:
        conditions = replace(conditions, noise=heard.noise)
    return note | {CONDITIONS: conditions}


def _summary(strikes: Iterable[Strike]) -> str:
    played, velocities = (sorted(set(column)) for column in zip(*strikes, strict=True))
    some = ", ".join(map(str, velocities))
    if len(velocities) > 2 * _NAMED:
        some = f"{velocities[0]} to {velocities[-1]}"
    which = f"{len(played)} keys from {played[0]} to {played[-1]}"
    return f"measured {which if len(played) > 1 else f'key {played[0]}'}, at velocity {some}"


def _listed(clips: Iterable[Clip]) -> str:
    names = [clip.name for clip in clips]
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
