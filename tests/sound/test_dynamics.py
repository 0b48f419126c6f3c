"""Level across velocities and along the keyboard."""

import functools

import numpy as np
import pytest
from playing import db

from gcnsynth import preset
from gcnsynth.fit.render_notes import NoteRenderer
from gcnsynth.model.piano import ALL_KEYS


@functools.cache
def piano(seed):
    return NoteRenderer(preset.load(settings={"seed": seed}), ALL_KEYS, "cpu")


@functools.cache
def scale(seed, velocity):
    return [piano(seed).note((key, velocity), 0.5) for key in ALL_KEYS]


@pytest.mark.parametrize("key", [21, 34, 47, 60, 73, 86, 97, 108])
def test_level_rises_with_every_step_of_velocity(key):
    levels = [db(piano(0).note((key, velocity), 0.3)) for velocity in [*range(20, 127, 4), 127]]
    assert np.all(np.diff(levels) > 0)
    assert levels[-1] - levels[0] >= 30


@pytest.mark.parametrize(("seed", "velocity"), [(0, 30), (0, 80), (0, 120), (1, 80), (2, 80)])
def test_no_key_sticks_out(seed, velocity):
    levels = np.array([db(note) for note in scale(seed, velocity)])
    assert np.abs(levels[1:-1] - (levels[:-2] + levels[2:]) / 2).max() <= 4
    assert np.abs(levels[[0, -1]] - levels[[1, -2]]).max() <= 4


def test_the_image_moves_steadily_from_left_to_right():
    leftness = np.array([db(note[:, 0]) - db(note[:, 1]) for note in scale(0, 80)])
    registers = leftness.reshape(4, -1).mean(axis=1)
    assert np.all(np.diff(registers) < 0)
    assert registers[0] > 3 > -3 > registers[-1]
