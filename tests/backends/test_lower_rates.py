"""Banks at lower rates, against the same banks at the full rate with the same delays."""

from contextlib import closing

import numpy as np
import pytest
from playing import blocks_in, control, error_db, events_of, off, on, run
from scipy import signal

from gcnsynth import layout, preset
from gcnsynth.backends.choice import open_engine
from gcnsynth.model import resampling
from gcnsynth.model.piano import build

SECONDS = 4


def pedalled(seed, low, high):
    generator, messages = np.random.default_rng(seed), []
    for at in np.arange(0, SECONDS - 1, 0.125):
        key = int(generator.integers(low, high))
        messages += [on(at, key, int(generator.integers(20, 127))), off(at + 0.2, key)]
        messages.append(control(at, 64, int(generator.choice([0, 50, 80, 127, 127, 127]))))
    return messages


@pytest.mark.parametrize(
    ("rate", "low", "high"), [(44100, 21, 109), (48000, 21, 60), (48000, 84, 109), (96000, 40, 90)]
)
def test_lower_rates_and_skipping_together_are_60_db_down(backend, rate, low, high):
    def played(lower_rates, **options):
        tables = build(preset.load(), rate, lower_rates=lower_rates)
        strides = tables.resamplers["stride"][tables.tasks["resampler"]]
        assert (strides > 1).any() == lower_rates
        with closing(open_engine(backend, tables)) as engine:
            events = events_of(tables, pedalled(0, low, high), **options)
            return run(engine, events, blocks_in(SECONDS))

    assert error_db(played(True), played(False, skip=0)) < -60


@pytest.mark.parametrize("stride", resampling.STRIDES[1:])
def test_images_are_80_db_down(stride):
    up = resampling.resamplers(True)["up"][resampling.STRIDES.index(stride)]
    tones = np.linspace(0, resampling.top_hz(stride, 48000), 200)
    images = tones + np.arange(stride)[:, None] * 48000 / stride
    gains = np.abs(signal.freqz(up.astype(float), worN=images.ravel(), fs=48000)[1])
    tone, *others = gains.reshape(images.shape)
    assert 20 * np.log10(np.linalg.norm(others, axis=0) / tone).max() < -80


def test_all_sympathy_runs_at_a_quarter_of_the_rate_or_less():
    tables = build(preset.load(), 44100)
    banks = tables.tasks[tables.tasks["kind"] == layout.KIND_RESONANT]
    damped = banks[tables.tiles["damper"][banks["first_tile"], 0] != layout.CHANNEL_ZERO]
    assert len(damped) > 8
    assert tables.resamplers["stride"][damped["resampler"]].min() >= 4
