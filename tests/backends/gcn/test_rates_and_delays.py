"""Banks at lower rates, delays and microphones, on the emulator and against the float64 model."""

import functools
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from playing import RATE, error_db, events_of, on, run, small_tables

from gcnsynth import layout, preset
from gcnsynth.backends.choice import open_engine
from gcnsynth.backends.gcn.emulated import EmulatedRuntime
from gcnsynth.backends.gcn.emulator import Unit
from gcnsynth.backends.gcn.engine import GcnEngine
from gcnsynth.backends.interface import Request
from gcnsynth.backends.model64 import Model64
from gcnsynth.layout import BLOCK, CHANNEL_CLEAR, CHANNEL_HUSH, CHANNEL_KEY, CHANNEL_NOISE
from gcnsynth.model import resampling
from gcnsynth.model.graph import Graph
from gcnsynth.model.modes import band_passes, poles
from gcnsynth.model.piano import build

ROUNDING_DB = -100
STRIDES = 8, 4, 2
BLOCKS = 30
TAPS = 0, 1, 63, 100, 191, 192  # samples: more than one batch, up to the most that the ring allows


@functools.cache
def circuit(stride, tiles=1, lower_rates=True):
    """Noise through a bank, on the left, and a delay, on the right. Each tile has its damper."""
    graph, noise = Graph(RATE, lower_rates), [(layout.ROW_NOISE, 1.0)]
    number = np.arange(tiles * layout.TILE - 5)
    hz = resampling.top_hz(stride, RATE) * np.linspace(0.3, 0.99, len(number))
    dampers = {"damping": 200.0, "damper": CHANNEL_KEY + number // layout.TILE}
    bank = graph.late_bank(1, noise, band_passes(poles(hz, 0.02), np.cos(number), **dampers))
    delay = graph.delay(1, noise, [(late / RATE, (-0.8) ** n) for n, late in enumerate(TAPS)])
    graph.output(2, [(bank, 1.0)], [(delay, 1.0)])
    records = dict(zip(("tasks", "terms", "tiles", "resamplers"), graph.records(), strict=True))
    return replace(
        small_tables((96,)),
        **records,
        rows=graph.rows,
        history=graph.history,
        noise=np.random.default_rng(0).standard_normal(layout.NOISE_SAMPLES, np.float32),
        room=np.zeros((), layout.ROOM),
    )


def jumps(*changes):
    """Events that each set a channel to a value, at once, in a block."""
    events = [(block, channel, 0, value, 1e30) for block, channel, value in sorted(changes)]
    return np.array(events, layout.EVENT)


def _spans(channel, value, *spans):
    return [change for on, off in spans for change in ((on, channel, value), (off, channel, 0))]


# The noise stops for long enough to empty the ring. It goes on under closed dampers, and through
# one CLEAR. The other CLEAR comes just as it stops, when the resampler and the ring are full.
SCENE = jumps(
    *_spans(CHANNEL_NOISE, 1, (1, 4), (10, 24), (26, 28)),
    *_spans(CHANNEL_KEY, 1, (0, 13), (15, 30)),
    *(change for key in (1, 2, 3) for change in _spans(CHANNEL_KEY + key, 0.4, (2, 13), (17, 30))),
    *_spans(CHANNEL_HUSH, 0.7, (21, 23)),
    *_spans(CHANNEL_CLEAR, 1, (19, 20), (24, 25)),
)


def error_from_model(audio, tables):
    """That of the worse side, in a recording of `SCENE`."""
    reference = run(Model64(tables), SCENE, BLOCKS)
    return np.max([error_db(audio[:, side], reference[:, side]) for side in (0, 1)])


def task_of(tables, kind):
    (index,) = np.flatnonzero(tables.tasks["kind"] == kind)
    return index


def sleeps(tables, share, **options):
    """Whether a rung bank of one tile sleeps under a floor of this share of its power."""
    rung = [(0, CHANNEL_KEY, 1), *_spans(CHANNEL_NOISE, 1, (0, 2))]
    model = Model64(tables)
    run(model, jumps(*rung), layout.SLEEP_BLOCKS)
    (bank,) = (step for step in model.steps if hasattr(step, "stride"))
    x, y, spring = bank.x, bank.y, bank.c["spring"]
    squares = (spring * x * (x - y) + y * y) / (spring * (2 - spring / 2))
    floor = share * squares.sum() / layout.TILE
    engine = emulated(tables, **options)
    run(engine, jumps(*rung, (0, layout.CHANNEL_BODY_FLOOR, floor)), layout.SLEEP_BLOCKS)
    states = np.frombuffer(engine.capture(), layout.TASK_STATE, len(tables.tasks))
    return not states["awake"][task_of(tables, layout.KIND_RESONANT)]


def emulated(tables, target="gfx900", **options):
    return GcnEngine(EmulatedRuntime(target), tables, Request(), **options)


def strides_in(tables):
    return set(
        tables.resamplers["stride"][tables.tasks["resampler"][tables.tasks["resampler"] > 0]]
    )


@pytest.mark.parametrize("stride", [*STRIDES, 1])
@pytest.mark.parametrize(
    ("target", "tiles"), [("gfx601", 1), ("gfx701", 2), ("gfx803", 3), ("gfx900", 1), ("gfx90a", 4)]
)
def test_each_stride_and_a_delay_agree_with_the_model(target, tiles, stride):
    tables = circuit(max(stride, 2), tiles, lower_rates=stride > 1)
    assert strides_in(tables) == {stride}
    audio = run(emulated(tables, target, segment=1 + 2 * tiles), SCENE, BLOCKS)
    assert error_from_model(audio, tables) < ROUNDING_DB


@pytest.mark.parametrize("stride", STRIDES)
def test_clear_leaves_nothing_in_a_resampler_or_a_ring(stride):
    kept = SCENE[SCENE["channel"] != layout.CHANNEL_CLEAR]
    cleared, ringing = (
        run(emulated(circuit(stride)), events, 26)[24 * BLOCK :] for events in (SCENE, kept)
    )
    assert not cleared.any() and ringing.any(axis=0).all()


def test_a_delay_stops_once_its_ring_is_empty():
    tables = circuit(8)
    index, engine, left = task_of(tables, layout.KIND_DELAY), emulated(tables), []
    for block in range(3, 10):  # The noise's last block is 3.
        run(engine, SCENE, 1 if left else 4, first=block if left else 0)
        left.append(np.frombuffer(engine.capture(), layout.TASK_STATE, index + 1)["awake"][index])
    assert left == [4, 3, 2, 1, 0, 0, 0]


@pytest.mark.parametrize("stride", [*STRIDES, 1])
@pytest.mark.parametrize("start", [0, 1], ids=["emulator first", "cpu first"])
def test_a_state_changes_engines_after_every_block(stride, start):
    tables, state, audio = circuit(max(stride, 2), 2, lower_rates=stride > 1), None, []
    for block in range(BLOCKS):
        backend = ("gcn-emulator", "cpu")[(start + block) % 2]
        with closing(open_engine(backend, tables)) as engine:
            if block:
                engine.restore(state)
            audio.append(run(engine, SCENE, 1, first=block))
            state = engine.capture()
    assert error_from_model(np.concatenate(audio), tables) < ROUNDING_DB


@pytest.mark.parametrize("stride", STRIDES)
def test_a_bank_sleeps_by_its_energy_in_samples_not_in_steps(stride):
    assert sleeps(circuit(stride), 1.1) and not sleeps(circuit(stride), 0.9)


@pytest.mark.parametrize("stride", STRIDES)
def test_a_lower_rate_takes_fewer_instructions(stride):
    """The filters count, and the full rate is given none."""
    events = jumps(*((0, channel, 1) for channel in (0, 1, layout.CHANNEL_NOISE)))
    lower, full = circuit(stride, 2), circuit.__wrapped__(stride, 2, lower_rates=False)
    full.tasks["resampler"] = 0
    counts = []
    for tables in lower, full:
        runtime = EmulatedRuntime("gfx900")
        run(GcnEngine(runtime, tables, Request()), events, 8)
        bank = runtime.machine.profile("run_bank", "run_delay")
        counts.append(sum(each.count for each in bank if each.unit not in (Unit.SALU, Unit.SMEM)))
    assert counts[0] < counts[1] * {8: 0.3, 4: 0.5, 2: 0.9}[stride]


MICROPHONES = [
    {"x": 0.4, "y": 1.2, "z": 1.2, "pan": -1},
    {"x": 1.1, "y": 0.7, "z": 1.3, "pan": 1},
    {"x": 1.7, "y": 2.0, "z": 1.5, "pan": -0.4},
    {"x": 2.2, "y": 1.0, "z": 1.6, "pan": 0.3},
]


@pytest.mark.parametrize("lower_rates", [True, False])
def test_four_microphones_agree_with_the_model(lower_rates):
    tables = build(
        preset.load(settings={"mics.setup": MICROPHONES}), RATE, (72,), lower_rates=lower_rates
    )
    output = tables.tasks[task_of(tables, layout.KIND_OUTPUT)]
    assert output["terms"] == 4 and (strides_in(tables) == {1}) != lower_rates
    events = events_of(tables, [on(0, 72, 110)], skip=0)
    audio = run(emulated(tables), events, 12)
    assert error_db(audio, run(Model64(tables), events, 12)) < ROUNDING_DB
    weights = tables.terms["weight"][output["first_term"] :]
    for microphone in range(4):  # Each is heard.
        kept = weights[[microphone, 4 + microphone]]
        weights[[microphone, 4 + microphone]] = 0
        assert error_db(audio, run(Model64(tables), events, 12)) > -40
        weights[[microphone, 4 + microphone]] = kept


WRONG_SOUND = {
    "damping of the spring": (
        "bank.inc", "v[v_spring+\\tile], -v[v_temp],", "v[v_spring+\\tile], 0,",
    ),
    "hush for each sample of a step": (
        "bank.inc", "s[s_stride_shift], EXPONENT_STEP", "s[s_stride_shift], 0",
    ),
    "silence under closed dampers": ("bank.inc", "s_mov_b32 s[s_fed], 0", ""),
    "clearing of the last input": (
        "bank.inc", "count, s_awake, s_flying,", "count, s_awake,",
    ),
    "saving of `heard`": ("bank.inc", "v_mov_b32 v[v_state_heard], s[s_temp+1]", ""),
    "loading of `heard`": ("resample.inc", "v_readfirstlane_b32 s[s_fed], v[v_state_heard]", ""),
    "block after the input": ("resample.inc", "s[s_fed], s[s_gathered]", "s[s_fed], 0"),
    "stale input": ("resample.inc", "branch_if eq_u32, s[s_fed], 0, last_input_found", ""),
    "stale output": ("resample.inc", "branch_if eq_u32, s[s_was_awake], 0, last_output_found", ""),
    "sum of the phases": ("resample.inc", "sum_runs v_block, v_temp, \\stride", ""),
    "end after eight steps": (
        "resonators.inc", "branch_if eq_u32, s[s_until], FEWEST_STEPS, sum_steps", "",
    ),
    "clearing of the ring": ("delay.inc", "store_lanes v_wipe, s_temp", ""),
    "copy of the first block": (
        "delay.inc", "branch_if lt_u32, s[s_temp], s[s_ring_end], store_ring", "",
    ),
    "last block of zeros": ("delay.inc", "s[s_temp], 1  // this block", "s[s_temp], 0  //"),
    "saving of the blocks left": ("delay.inc", "v[v_temp], s[s_blocks_left]", "v[v_temp], 0"),
    "second batch of taps": ("delay.inc", "s_branch fetch_taps", ""),
}  # fmt: skip


@pytest.mark.parametrize("name", WRONG_SOUND)
def test_without_a_part_of_a_resampler_or_a_delay_the_sound_is_wrong(mutant, name):
    engine = emulated(circuit(8), segment=3, code_object=mutant("gfx900", *WRONG_SOUND[name]))
    assert error_from_model(run(engine, SCENE, BLOCKS), circuit(8)) > -70


def test_a_floor_for_one_mode_keeps_a_whole_tile_awake(mutant):
    code = mutant("gfx900", "sleep.inc", "ONE + LANE_SHIFT * EXPONENT_STEP", "ONE")
    assert not sleeps(circuit(8), 1.1, code_object=code)
