"""The shipped code objects on the emulator, with a small instrument."""

import functools
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from playing import blocks_in, control, error_db, events_of, everything, on, run, small_tables

from gcnsynth import layout
from gcnsynth.backends.choice import open_engine
from gcnsynth.backends.gcn.emulated import EmulatedRuntime
from gcnsynth.backends.gcn.engine import GcnEngine
from gcnsynth.backends.interface import Request
from gcnsynth.backends.model64 import Model64
from gcnsynth.engine.table_cache import without_room
from gcnsynth.errors import BackendError
from gcnsynth.layout import BLOCK
from gcnsynth.midi.protocol import CONTROL_CHANGE, NOTE_OFF, SOFT, SOSTENUTO, SUSTAIN

AGREEMENT_DB = -70
SECONDS = 0.08
BLOCKS = blocks_in(SECONDS)
FIRST = 2**32 - 21  # Block numbers wrap early on, and with them the room's lines and the noise.
SHORT = 12


def late(messages):
    return [(frame + FIRST * BLOCK, *rest) for frame, *rest in messages]


def on_cpu(tables, events, blocks, first=0):
    with closing(open_engine("cpu", tables)) as engine:
        return run(engine, events, blocks, first)


@functools.cache
def scene():
    events = events_of(small_tables(), late(everything(SECONDS)))
    return events, on_cpu(small_tables(), events, BLOCKS, FIRST)


def emulated(target="gfx900", tables=None, seed=0, **options):
    runtime = EmulatedRuntime(target, seed, compute_units=14)
    return GcnEngine(runtime, tables or small_tables(), Request(), **options), runtime


@pytest.mark.parametrize(
    ("target", "waves"),
    [("gfx601", 3), ("gfx701", 16), ("gfx803", 1), ("gfx900", 7), ("gfx90a", 56)],
)
def test_each_generation_agrees_with_cpu(target, waves):
    """A job of 19 segments wraps the rings of the bus and the frames. More wrap the slots."""
    events, reference = scene()
    engine, _ = emulated(target, waves=waves, segment=1, seed=waves)
    audio = [run(engine, events, 19, FIRST), run(engine, events, BLOCKS - 19, FIRST + 19, job=11)]
    assert error_db(np.concatenate(audio), reference) < AGREEMENT_DB


@pytest.mark.parametrize(
    "left_out",
    [(NOTE_OFF, 48), (CONTROL_CHANGE, SUSTAIN), (CONTROL_CHANGE, SOSTENUTO), (CONTROL_CHANGE, SOFT),
     "restrike", "sympathy"],
    ids=str,
)  # fmt: skip
def test_that_agreement_would_notice_any_part_of_the_scene(left_out):
    tables, messages = small_tables(), everything(SECONDS)
    if left_out == "sympathy":
        tasks = tables.tasks.copy()
        tasks["terms"][(tasks["kind"] == layout.KIND_RESONANT) & (tasks["terms"] == 2)] = 0
        tables = replace(tables, tasks=tasks)
    elif left_out == "restrike":
        messages = [message for message in messages if message[2:] != (24, 70)]
    else:
        messages = [message for message in messages if message[1:3] != left_out]
    audio = on_cpu(tables, events_of(tables, late(messages)), BLOCKS, FIRST)
    assert error_db(audio, scene()[1]) > AGREEMENT_DB + 6


def test_with_no_mode_skipped_only_rounding_is_left():
    tables = small_tables()
    events = events_of(tables, everything(0.05), skip=0)
    audio = run(emulated()[0], events, 40)  # a whole segment, and part of one
    assert error_db(audio, run(Model64(tables), events, 40)) < -100


@functools.cache
def short_scene():
    tables = small_tables((48, 96))
    events = events_of(tables, everything(0.015))
    return tables, events, run(emulated(tables=tables)[0], events, SHORT)


@pytest.mark.parametrize(
    ("waves", "segment", "job"), [(1, 32, 5), (2, 2, 12), (5, 5, 1), (56, 3, 7)]
)
def test_waves_segments_jobs_and_interleaving_change_no_bit(waves, segment, job):
    tables, events, reference = short_scene()
    engine, _ = emulated(tables=tables, waves=waves, segment=segment, seed=job)
    assert np.array_equal(run(engine, events, SHORT, job=job), reference)


def test_two_jobs_can_be_in_flight():
    tables, events, reference = short_scene()
    engine, _ = emulated(tables=tables)
    engine.submit(0, 5, events[events["block"] < 5].tobytes())
    engine.submit(5, SHORT - 5, events[events["block"] >= 5].tobytes())
    assert np.array_equal(np.concatenate([engine.collect(), engine.collect()]), reference)


def leaves_within(machine, instructions):
    return not machine.run(instructions)


@pytest.mark.parametrize("target", ["gfx601", "gfx701", "gfx803", "gfx900", "gfx90a"])
def test_all_waves_leave_on_a_stop_and_on_silence_and_the_sound_goes_on(target):
    tables, events, _ = short_scene()
    engine, runtime = emulated(target, tables, waves=4)
    audio = [run(engine, events, 4)]
    engine.stop()
    assert leaves_within(runtime.machine, 0)
    audio.append(run(engine, events, 4, first=4))
    assert not leaves_within(runtime.machine, 5000)
    runtime.machine.clock_rate = 10_000
    assert leaves_within(runtime.machine, 20_000)
    runtime.machine.clock_rate = 1
    audio.append(run(engine, events, 4, first=8))
    assert error_db(np.concatenate(audio), on_cpu(tables, events, SHORT)) < AGREEMENT_DB


def test_a_busy_kernel_hands_over_to_its_successor_at_the_end_of_its_life():
    tables, events, reference = short_scene()
    engine, runtime = emulated(tables=tables, waves=1)
    runtime.machine.clock_rate = 20_000  # A job outlasts the life, and the gap after it is short.
    audio = []
    for block in range(SHORT):
        engine.submit(block, 1, events[events["block"] == block].tobytes())
        if block:
            audio.append(engine.collect().copy())
    assert np.array_equal(np.concatenate([*audio, engine.collect()]), reference)
    assert runtime.machine.profile()[0].count >= SHORT / 2  # entries


def test_a_state_goes_to_cpu_and_back_with_a_hammer_in_flight():
    tables = small_tables((24,))
    events = events_of(tables, [on(0.001, 24, 40), on(0.007, 24, 90)])
    first, _ = emulated(tables=tables)
    audio = [run(first, events, 1)]
    with closing(open_engine("cpu", tables)) as cpu:
        cpu.restore(first.capture())
        audio.append(run(cpu, events, 5, first=1))
        state = cpu.capture()
    assert np.frombuffer(state, layout.TASK_STATE, len(tables.tasks))["flying"].any()
    last, _ = emulated(tables=tables)
    last.restore(state)
    audio.append(run(last, events, 6, first=6))
    assert error_db(np.concatenate(audio), on_cpu(tables, events, 12)) < AGREEMENT_DB


def test_hushed_banks_fall_asleep_and_wake_again():
    tables = without_room(small_tables((96,)))
    empty = 192 + int(tables.tasks["length"].max()) // BLOCK  # The echoes outlast the banks.
    again = (empty + 3) * BLOCK / tables.rate
    events = events_of(tables, [on(0, 96), control(0.002, 120, 0), on(again, 96)])
    engine, _ = emulated(tables=tables)

    def awake():
        return np.frombuffer(engine.capture(), layout.TASK_STATE, len(tables.tasks))["awake"]

    audio = [run(engine, events, 192)]
    assert not awake()[tables.tasks["kind"] != layout.KIND_DELAY].any()
    audio.append(run(engine, events, empty - 192, first=192))
    assert not awake().any() and not audio[1][-BLOCK:].any()
    audio.append(run(engine, events, 8, first=empty))
    assert audio[2].any()
    assert error_db(np.concatenate(audio), on_cpu(tables, events, empty + 8)) < AGREEMENT_DB


def test_a_high_rate_spaces_the_rooms_taps():
    tables = small_tables((96,), 96000)
    blocks = int(tables.room["delay"].min()) // BLOCK + 8
    events = events_of(tables, [on(0, 96)], skip=0)
    audio, reference = (
        run(emulated(tables=tables)[0], events, blocks),
        on_cpu(tables, events, blocks),
    )
    assert error_db(audio, reference) < -100
    assert error_db(on_cpu(without_room(tables), events, blocks), reference) > -70


def test_a_sum_can_have_more_terms_than_a_wave_has_lanes():
    tables, copies = small_tables((96,)), 70
    tasks = tables.tasks.copy()
    (output,) = np.flatnonzero(tasks["kind"] == layout.KIND_OUTPUT)
    terms = np.repeat(
        tables.terms[tasks["first_term"][output] :][: 2 * tasks["terms"][output]], copies
    )
    terms["weight"] /= copies
    tasks["first_term"][output] = len(tables.terms)
    tasks["terms"][output] *= copies
    long = replace(tables, tasks=tasks, terms=np.concatenate([tables.terms, terms]))
    events = events_of(tables, [on(0, 96)])
    assert error_db(run(emulated(tables=long)[0], events, 3), on_cpu(tables, events, 3)) < -100


def test_a_job_can_be_full_of_events():
    tables = small_tables((96,))
    note = events_of(tables, [on(0.002, 96)])
    events = np.zeros(layout.JOB_EVENTS, layout.EVENT)
    events["channel"], events[-len(note) :] = layout.CHANNEL_ZERO, note
    assert error_db(run(emulated(tables=tables)[0], events, 3), on_cpu(tables, note, 3)) < -100


def test_more_waves_than_the_card_holds_are_refused():
    with pytest.raises(BackendError, match=r"has room for 56 waves .* needs all 57"):
        emulated(waves=57)


def test_an_unknown_target_is_refused():
    with pytest.raises(BackendError, match="unknown GCN target 'gfx1100'"):
        open_engine("gcn-emulator", small_tables(), Request(gcn_target="gfx1100"))


def test_a_note_after_all_sound_off_starts_from_rest():
    tables = small_tables((96,))
    blocks = int(tables.room["delay"].min()) // BLOCK + 8
    events = events_of(tables, [on(0, 96, 127), control(0.004, 120, 0), on(0.004, 96, 30)])
    audio = run(emulated(tables=tables)[0], events, blocks)
    alone = on_cpu(tables, events_of(tables, [on(0.004, 96, 30)]), blocks)
    assert error_db(audio[3 * BLOCK :], alone[3 * BLOCK :]) < -60
