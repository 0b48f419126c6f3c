from contextlib import closing

import numpy as np
import pytest
from playing import blocks_in, control, error_db, events_of, off, on, run

from gcnsynth import midi
from gcnsynth.backends.arena import awake_modes
from gcnsynth.backends.choice import open_engine
from gcnsynth.engine.options import Sound
from gcnsynth.engine.rendering import Rendering
from gcnsynth.engine.score import Score
from gcnsynth.engine.span import Span
from gcnsynth.system.resources import DEMO

REPEATS = [(40 + n * 7 % 12, 30 + n * 13 % 90, n / 9, n / 9 + 0.07) for n in range(60)]


def rendered(source, backend, **options):
    performance, sound = midi.load(source), Sound(backend=backend)
    with Rendering(Score(performance, sound, Span(0, 20, 1), **options)) as rendering:
        return np.concatenate([chunk.copy() for chunk in rendering])


@pytest.mark.parametrize(
    "source",
    [DEMO, REPEATS, [(21, 127, 0, 10)], [(60, 2, 0, 5)], [(105, 20, 0, 3)]],
    ids=["demo", "repeats", "loudest-bass", "quietest", "quiet-treble"],
)
def test_what_is_skipped_is_70_db_down(backend, source):
    assert error_db(rendered(source, backend), rendered(source, backend, skip=0)) < -70


def test_modes_sleep_as_the_sound_dies(backend):
    tables = Sound().tables()
    events = events_of(tables, [control(0, 64, 127), on(0, 36), off(1, 36), control(4, 64, 0)])
    counts, done = [], 0
    with closing(open_engine(backend, tables)) as engine:
        for seconds in 0.02, 3.5, 20:
            run(engine, events, blocks_in(seconds) - done, first=done)
            done = blocks_in(seconds)
            counts.append(awake_modes(tables, engine.capture()))
    assert tables.tasks["modes"].sum() / 5 > counts[0] > counts[1] > counts[2] == 0
