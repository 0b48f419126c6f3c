"""Single notes of a preset, dry, from the engine itself: their audio, features and loudness."""

import math
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace

import numpy as np

from gcnsynth.analysis.conditions import CONDITIONS, Conditions
from gcnsynth.analysis.features import HELD_S, Note, measure
from gcnsynth.analysis.note_table import Notes, Strike, measure_all
from gcnsynth.analysis.spectra import decibels
from gcnsynth.engine.action import SKIP
from gcnsynth.engine.options import Sound
from gcnsynth.engine.pipeline import Pipeline
from gcnsynth.engine.table_cache import without_room
from gcnsynth.layout import BLOCK
from gcnsynth.midi.keyboard_state import LIVE, Foresight, Message
from gcnsynth.midi.protocol import NOTE_ON
from gcnsynth.model.piano import ALL_KEYS, build
from gcnsynth.preset import Preset
from gcnsynth.preset.schema import RULES
from gcnsynth.tables import Audio, Tables

RATE = 48000

_HEADROOM_DB = 30.0  # keeps the limiter out of any preset's single notes
_one_engine = threading.Lock()

_LOUDNESS_KEYS = range(33, 94, 4)  # where most music lies
_LOUDNESS_VELOCITY = 80
_LOUDNESS_S = 0.5


def play(
    tables: Tables,
    messages: Iterable[Message],
    frames: int,
    backend: str,
    skip: float = SKIP,
    foresight: Foresight = LIVE,
) -> Audio:
    """What the tables make of the messages, starting from silence."""
    sound, chunks = Sound(backend=backend, gain=-_HEADROOM_DB), []
    with (
        _one_engine,
        closing(
            Pipeline(sound, tables=tables, throughput=True, skip=skip, foresight=foresight)
        ) as pipeline,
    ):
        pipeline.action.play(messages)
        while pipeline.submit(-(-frames // BLOCK)):
            chunks.append(pipeline.collect() * np.float32(10 ** (_HEADROOM_DB / 20)))
    return np.concatenate(chunks)[:frames]


class NoteRenderer:
    """A piano with the keys that are to be heard, and the undamped ones that ring along."""

    def __init__(self, preset: Preset, keys: Iterable[int], backend: str = "auto") -> None:
        undamped = (key for key in ALL_KEYS if key > preset.dampers.highest_key)
        self._tables = without_room(build(preset, RATE, {*keys, *undamped}))
        self._backend = backend

    def note(self, strike: Strike, seconds: float = HELD_S) -> Audio:
        """One held note."""
        return play(self._tables, [(0, NOTE_ON, *strike)], round(seconds * RATE), self._backend)


def measured(
    preset: Preset,
    strikes: Iterable[Strike],
    backend: str = "auto",
    advance: Callable[[float], None] = lambda done: None,
) -> Notes:
    """The features of a preset's notes.

    Given recorded notes in place of strikes, each is heard under its recording's conditions.
    """
    recorded = strikes if isinstance(strikes, Mapping) else {}
    semitones = round(12 * math.log2(preset.tuning.concert_pitch_hz / 440))
    strikes = list(strikes)
    piano = NoteRenderer(preset, (key for key, _ in strikes), backend)

    def one(strike: Strike) -> Note:
        conditions = recorded.get(strike, {}).get(CONDITIONS, Conditions())
        samples, rate = conditions.applied(piano.note(strike), RATE)
        return measure(samples, rate, strike[0], semitones)

    return measure_all(strikes, one, advance)


def loudness_db(preset: Preset, backend: str = "auto") -> float:
    """The mean power of some notes at mezzo forte, dry, against full scale."""
    piano = NoteRenderer(preset, _LOUDNESS_KEYS, backend)
    notes = [piano.note((key, _LOUDNESS_VELOCITY), _LOUDNESS_S) for key in _LOUDNESS_KEYS]
    return float(decibels(np.mean(np.square(notes, dtype=float))))


def matched(preset: Preset, model: Preset, backend: str = "auto") -> Preset:
    """The preset with the gain that makes it as loud as `model`."""
    gain = preset.gain_db + loudness_db(model, backend) - loudness_db(preset, backend)
    rule = RULES["gain_db"]
    return replace(preset, gain_db=round(min(max(gain, rule.low), rule.high), 1))
