"""The whole fit to music: tune, place the microphones, then render, compare and correct."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gcnsynth import preset as presets
from gcnsynth.analysis import music
from gcnsynth.analysis.note_table import Report, quiet
from gcnsynth.fit.music import stereo
from gcnsynth.fit.music.evidence import Evidence, Judge, best
from gcnsynth.fit.music.medley import FRAME_S, Medley, Passage
from gcnsynth.fit.music.playing import completed
from gcnsynth.fit.music.takes import Take
from gcnsynth.fit.music.tuning import tuned
from gcnsynth.fit.music.unknowns import Unknowns
from gcnsynth.fit.render_notes import matched
from gcnsynth.model.modes import Real
from gcnsynth.preset import Preset
from gcnsynth.preset.schema import RULES

_PASSAGE_S = 2.0, 9.0
_HELD_BACK = 7  # one passage in so many
_ROUND_S = 40.0  # of music, in which each setting is tried
_MEMORY = 0.6  # how much of the earlier rounds' evidence each round keeps
_MUCH_PEDAL = 0.3  # of the time
_LAST_PASSES = 3


class Result(NamedTuple):
    """The preset, and for each passage that was held back, its audio as `music.prepare` gives."""

    preset: Preset
    takes: list[Take]  # with the timing and the pedal that were found
    held_back: list[Passage]
    recorded: list[Real]
    before: list[Real]
    after: list[Real]

    def distance(self, renderings: list[Real]) -> float:
        """The log-mel distance of `before` or `after`, take by take."""
        distances, weights = [], []
        for take in {passage.take: None for passage in self.held_back}:
            own = [n for n, passage in enumerate(self.held_back) if passage.take is take]
            real, ours = (
                music.unit(np.hstack([each[n] for n in own]))
                for each in (self.recorded, renderings)
            )
            distances.append(music.Recording(real).distance(ours))
            weights.append(real.shape[1])
        return float(np.average(distances, weights=weights))


def fit(
    takes: Sequence[Take],
    start: Preset,
    *,
    rounds: int,
    kept: Collection[str] = (),
    backend: str = "auto",
    report: Report = quiet,
) -> Result:
    """The result is as loud as the default preset. The settings named in `kept` stay as they are.

    With no rounds, only what needs no trial is fitted: tuning, spectrum, decays and corrections.
    """
    report("tuning", 0)
    preset = tuned(start, _cut(takes)[0], kept)
    takes = list(takes)
    for number, take in enumerate(takes):
        report("finding the timing and the pedal", number / len(takes))
        takes[number] = completed(take, preset, backend)
    learn, held_back = _cut(takes)
    if "mics.setup" not in kept:
        report("choosing microphones", 0)
        preset = stereo.with_microphones(preset, learn, backend)
    preset = _refined(preset, learn, rounds, kept, backend, report)
    report("playing what was held back", 0)
    preset, medley = _as_loud_as_usual(preset, kept, backend), Medley(held_back)
    recorded, before = zip(*medley.beside(start, backend), strict=True)
    after = [ours for _, ours in medley.beside(preset, backend)]
    return Result(preset, takes, held_back, list(recorded), list(before), after)


def _cut(takes: Sequence[Take]) -> tuple[list[Passage], list[Passage]]:
    """The passages to learn from, and those to hold back."""
    length_s = np.clip(sum(take.seconds for take in takes) / (2 * _HELD_BACK), *_PASSAGE_S)
    cut = []
    for take in takes:
        for start, end in take.spans:
            edges = np.linspace(start, end, max(round((end - start) / length_s), 1) + 1) / FRAME_S
            cut += [Passage(take, *each) for each in pairwise(edges.astype(int).tolist())]
    cut = [each for each in cut if each.has_notes]
    held = cut[min(_HELD_BACK, len(cut)) // 2 :: _HELD_BACK]
    return [each for each in cut if each not in held], held


def _refined(
    start: Preset,
    learn: Sequence[Passage],
    rounds: int,
    kept: Collection[str],
    backend: str,
    report: Report,
) -> Preset:
    """Rounds try each setting on a part of the music. Passes over all of it need no trials."""
    takes = list({passage.take: None for passage in learn})
    count = max(round(sum(each.seconds for each in learn) / _ROUND_S), 1)
    parts = [Medley(_joined(learn[n::count])) for n in range(count)]
    unknowns = Unknowns(start, np.concatenate([part.notes.key for part in parts]), len(takes), kept)
    if sum(take.guessed_s for take in takes) > _MUCH_PEDAL * sum(take.seconds for take in takes):
        unknowns.distrust_tails()
    judge, values = Judge(takes, unknowns, backend), unknowns.origin.copy()
    samples = Medley([next(each for each in learn if each.take is take) for take in takes])
    powers = [np.mean(real**2) / np.mean(ours**2) for real, ours in samples.beside(start, backend)]
    values[unknowns.gains] = 10 * np.log10(powers)

    def corrected(values: Real, doing: str) -> Real:
        def evidence(number: int) -> Evidence:
            report(doing, number / count)
            return judge.evidence(parts[number], values)

        return best(reduce(Evidence.plus, map(evidence, range(count))), unknowns, values, False)

    values, known = corrected(values, "correcting the keys"), None
    for number in range(rounds):
        advance = partial(report, f"round {number + 1} of {rounds}")
        # A trial also redraws some of the sound's fine detail. Going both ways cancels that.
        new = judge.evidence(parts[number % count], values, (-1) ** number, advance)
        known = new.plus(known, _MEMORY) if known else new
        values = best(known, unknowns, values, True)
        unknowns.resize_room(values)
    if "board.width" not in kept:
        unknowns.set_width(stereo.with_width(unknowns.preset(values), learn, backend).board.width)
    for number in range(_LAST_PASSES):
        values = corrected(values, f"correcting the keys, pass {number + 1} of {_LAST_PASSES}")
    return unknowns.preset(values)


def _as_loud_as_usual(preset: Preset, kept: Collection[str], backend: str) -> Preset:
    """The dampers' noise is set against full scale, so it has to follow the gain."""
    if "gain_db" in kept:
        return preset
    loud, rule = matched(preset, presets.load(), backend), RULES["noises.damper_db"]
    if "noises.damper_db" in kept:
        return loud
    thud = np.clip(preset.noises.damper_db + loud.gain_db - preset.gain_db, rule.low, rule.high)
    return replace(loud, noises=replace(loud.noises, damper_db=round(float(thud), 1)))


def _joined(passages: Sequence[Passage]) -> list[Passage]:
    """With neighbours as one, which saves their lead-ins."""
    joined = [passages[0]]
    for each in passages[1:]:
        if (each.take, each.first) == (joined[-1].take, joined[-1].end):
            each = each._replace(first=joined.pop().first)
        joined.append(each)
    return joined
