"""Every preset that validates is stable, however it is played.

STABILITY_EXAMPLES=5000 makes a wider search, with fresh random draws.
"""

import os
from contextlib import closing
from dataclasses import replace
from operator import attrgetter

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from listening import GRAND, changed
from playing import events_of, run

from gcnsynth import PresetError, layout, preset
from gcnsynth.backends.choice import open_engine
from gcnsynth.backends.interface import Request
from gcnsynth.fit.render_notes import play
from gcnsynth.midi import protocol
from gcnsynth.model import hammer
from gcnsynth.model.piano import bare_hammers, build, strung
from gcnsynth.preset.fields import AXES
from gcnsynth.preset.microphones import FIELDS
from gcnsynth.preset.schema import RULES

WIDER = int(os.environ.get("STABILITY_EXAMPLES", 0))
search = settings(
    max_examples=WIDER or 30,
    derandomize=not WIDER,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RATES = st.sampled_from([44100, 48000, 96000, 192000]) | st.integers(44100, 192000)
DRAFT_RATES = st.sampled_from([16000, 22050]) | st.integers(16000, 44099)
KEYS = st.sampled_from([21, 108]) | st.integers(21, 108)
PEDALS = protocol.SUSTAIN, protocol.SOSTENUTO, protocol.SOFT
FLOOD_S, REST_S = 0.25, 0.5


def within(rule):
    between = (st.integers if rule.whole else st.floats)(rule.low, rule.high)
    return st.sampled_from([rule.low, rule.high]) | between


def values(name):
    rule = RULES[name]
    if name == "mics.setup":
        microphone = st.fixed_dictionaries({key: within(rule) for key, rule in FIELDS.items()})
        return st.sampled_from(rule.choices) | st.lists(microphone, min_size=1, max_size=4)
    if rule.choices:
        return st.sampled_from(rule.choices)
    number = within(rule)
    if not rule.axis:
        return number | st.just(attrgetter(name)(GRAND))
    points = st.dictionaries(st.integers(*AXES[rule.axis]), number, min_size=2, max_size=3)
    return number | points | st.just(dict(attrgetter(name)(GRAND).points))


SETTINGS = st.fixed_dictionaries({name: values(name) for name in RULES})
PRESETS = SETTINGS.map(lambda settings: preset.load(GRAND, settings))


def flood(seed, keys, rate):
    """Each key at its loudest, then 300 random restrikes, releases and pedal moves."""
    rng = np.random.default_rng(seed)
    messages = [(0, protocol.NOTE_ON, key, 127) for key in keys]
    for frame in rng.integers(0, FLOOD_S * rate, 300):
        kind = rng.choice(
            [protocol.NOTE_ON, protocol.NOTE_OFF, protocol.CONTROL_CHANGE], p=[0.6, 0.2, 0.2]
        )
        number = rng.choice(PEDALS if kind == protocol.CONTROL_CHANGE else keys)
        value = rng.choice([0, 127, rng.integers(128)], p=[0.1, 0.3, 0.6])
        messages.append((int(frame), int(kind), int(number), int(value)))
    return messages


def unlimited(tables, messages, seconds):
    with closing(open_engine("cpu", tables, Request(throughput=True))) as engine:
        blocks = round(seconds * tables.rate / layout.BLOCK)
        return np.abs(run(engine, events_of(tables, messages), blocks)).max(axis=1)


def check_tables(tables):
    for records in (tables.tasks, tables.terms, tables.tiles, tables.room, tables.touch):
        assert all(np.isfinite(records[name]).all() for name in records.dtype.names)
    keep, spring, damping = (tables.tiles[n].astype(float) for n in ("keep", "spring", "damping"))
    for left in 1, 1 - damping - tables.resamplers["stride"].max() * 2.0**-layout.HUSH_SHIFT:
        # Jury's test of z^2 - (keep + 1) z + keep + spring, whose last term is `product`.
        product = (keep + spring) * left**2
        assert (spring * left).min() > 0
        assert np.abs(product).max() < 1
        assert (2 + 2 * product - spring * left).min() > 0
    taps = tables.room["taps"].reshape(layout.ROOM_LINES, -1) * [1, 2, 2, 2]
    turns = np.cos(np.outer(np.arange(layout.ROOM_TAPS), np.linspace(0, np.pi, 50)))
    assert np.abs(taps @ turns).max() * np.sqrt(layout.ROOM_LINES) < 1


def check_playing(tables, keys, seed):
    rate, messages = tables.rate, flood(seed, keys, tables.rate)
    end, hush = round(FLOOD_S * rate), round((FLOOD_S + REST_S) * rate)
    messages += [(end, protocol.CONTROL_CHANGE, n, 0) for n in (protocol.ALL_NOTES_OFF, *PEDALS)]
    messages += [(hush, protocol.CONTROL_CHANGE, protocol.ALL_SOUND_OFF, 0)]
    hush_s = 0.3 * max(44100 / rate, 1)  # it takes its share from each sample
    audio = unlimited(tables, messages, FLOOD_S + REST_S + hush_s)
    assert np.isfinite(audio).all()

    # The second half of the flood is like the first, so only a runaway would be far louder.
    assert 0 < audio.max() < 100 * audio[: end // 2].max()
    # Strings without dampers may beat and swell, but the hush leaves nothing.
    assert audio[hush - rate // 10 : hush].max() < 4 * audio[: hush - rate // 10].max()
    assert audio[-rate // 50 :].max() < 1e-6 * audio.max()


@search
@given(PRESETS, RATES, st.lists(KEYS, min_size=1, max_size=3, unique=True), st.integers(0, 999))
def test_any_preset_under_any_playing(piano, rate, keys, seed):
    tables = build(piano, rate, keys)
    check_tables(tables)
    check_playing(tables, keys, seed)


@search
@given(
    PRESETS, DRAFT_RATES, st.lists(KEYS, min_size=1, max_size=3, unique=True), st.integers(0, 999)
)
def test_any_draft_under_any_playing(piano, rate, keys, seed):
    tables = build(piano, rate, keys)
    check_tables(tables)
    check_playing(tables, keys, seed)
    check_blow(piano, rate, keys[0], seed, rebound=1.23)  # as below: contacts last few samples


def check_blow(piano, rate, key, seed=0, rebound=1.1):
    """A hammer leaves, hardly faster than it came, and its force stays bounded in a flood."""
    tables = bare_hammers(piano, rate, strung(piano, [key])[1], 1e-6)
    force = 1e6 * play(tables, [(0, protocol.NOTE_ON, key, 127)], rate // 2, "cpu")[:, 0]
    momentum = piano.hammer.mass_g(key) / 1000 * hammer.speed_m_s(piano, 127)
    assert 0.99 < force.sum(dtype=float) / rate / momentum < 1 + rebound
    assert not force[-layout.BLOCK :].any()

    fastest = int(np.argmax(tables.touch["speed"][2:128])) + 2
    one = unlimited(tables, [(0, protocol.NOTE_ON, key, fastest)], FLOOD_S)
    many = unlimited(tables, flood(seed, [key], rate), FLOOD_S + REST_S)
    assert many.max() < 100 * one.max()
    assert not many[-layout.BLOCK :].any()


@search
@given(PRESETS, RATES, KEYS, st.integers(0, 999))
def test_any_hammer(piano, rate, key, seed):
    check_blow(piano, rate, key, seed)


@pytest.mark.parametrize("key", [21, 60, 108])
@pytest.mark.parametrize("rate", [44100, 192000])
@pytest.mark.parametrize("mass_g", [0.05, 50])
def test_a_hammer_beyond_what_presets_allow(key, rate, mass_g):
    steel = replace(
        GRAND.hammer,
        hardness=1e6,
        mass_g=preset.Curve(((21, mass_g),)),
        speed_m_s=preset.Curve(((1, 30),), "velocity"),
    )
    # The stiffest step that the slack allows ends a contact of three samples up to 23 % too fast.
    check_blow(replace(GRAND, hammer=steel), rate, key, rebound=1.23)
    check_playing(build(replace(GRAND, hammer=steel), rate, [key]), [key], seed=0)


CENTS = st.sampled_from([0, 1e-9, 100, -100, 1200, 24000]) | st.floats(-200, 200)


@search
@given(
    st.lists(CENTS, min_size=1, max_size=6),
    KEYS,
    st.lists(KEYS, min_size=1, max_size=2, unique=True),
)
def test_any_scale_plays_or_is_refused(cents, root, keys):
    try:
        tables = build(changed(tuning={"scala": cents, "root_key": root}), 44100, keys)
    except PresetError as error:
        assert "tuning.scala" in str(error)
    else:
        check_tables(tables)
        check_playing(tables, keys, seed=0)


@pytest.mark.parametrize("end", ["low", "high"])
def test_every_setting_at_one_end_of_its_range_on_all_keys(end):
    ends = {name: getattr(rule, end) for name, rule in RULES.items() if not rule.choices}
    tables = build(preset.load(GRAND, ends), 44100)
    check_tables(tables)
    check_playing(tables, list(range(21, 109)), seed=0)
