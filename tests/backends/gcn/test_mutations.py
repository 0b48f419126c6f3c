"""Takes one safeguard at a time out of the kernel's source, to show that the tests would notice."""

import functools
from contextlib import closing

import pytest
from playing import error_db, events_of, everything, run, small_tables

from gcnsynth.backends.choice import open_engine
from gcnsynth.backends.gcn.emulated import EmulatedRuntime
from gcnsynth.backends.gcn.emulator import KernelFault
from gcnsynth.backends.gcn.engine import GcnEngine
from gcnsynth.backends.gcn.toolchain import ToolchainError
from gcnsynth.backends.interface import Request

BLOCKS, JOB = 18, 6
BARRIER = "    global_barrier v[v_other_waves], s[s_temp]\n"


@functools.cache
def scene():
    tables = small_tables((96,))
    events = events_of(
        tables, [(f, s, 96 if s < 0xB0 else n, v) for f, s, n, v in everything(0.024)]
    )
    with closing(open_engine("cpu", tables)) as cpu:
        return tables, events, run(cpu, events, BLOCKS)


def error_of(target, code_object):
    tables, events, reference = scene()
    runtime = EmulatedRuntime(target, seed=1, compute_units=4)
    engine = GcnEngine(runtime, tables, Request(), segment=1, code_object=code_object)
    engine.timeout_s = 60
    return error_db(run(engine, events, BLOCKS, job=JOB), reference)


@pytest.mark.parametrize("target", ["gfx601", "gfx701", "gfx803", "gfx900", "gfx90a"])
def test_the_unchanged_kernel_passes(target):
    assert error_of(target, None) < -70


STALE_DATA = {
    "barrier between rounds": ("gfx900", "resident.inc", f"end_round:\n{BARRIER}", "end_round:\n"),
    "barrier before a job": ("gfx900", "resident.inc", f"job:\n{BARRIER}", "job:\n"),
    "wait for stores": ("gfx900", "isa.inc", "s_waitcnt vmcnt(0)  // release", "s_nop 0"),
    "invalidation": ("gfx900", "isa.inc", "invalidate_l1  // acquire", ""),
    "invalidation on gfx6": ("gfx601", "isa.inc", "buffer_wbinvl1\n", "\n"),
    "invalidation of the L2": ("gfx90a", "isa.inc", "buffer_invl2", ""),
    "write-back of the L2": ("gfx90a", "isa.inc", "buffer_wbl2", ""),
}


@pytest.mark.parametrize("name", STALE_DATA)
def test_without_a_barrier_or_fence_waves_read_stale_data(mutant, name):
    """Stale samples make the sound wrong. A stale job makes a wave leave alone."""
    try:
        error = error_of(STALE_DATA[name][0], mutant(*STALE_DATA[name]))
    except KernelFault as fault:
        assert fault.cause.startswith("deadlock")
    else:
        assert not error < -70


STOPS = {
    "wait for a load": (
        "gfx900", "bank.inc", "load_pressure\n    s_waitcnt vmcnt(0)", "load_pressure",
        "before its s_waitcnt vmcnt",
    ),
    "wait for LDS": (
        "gfx900", "resonators.inc", "lgkmcnt(7 - \\n)", "lgkmcnt(8 - \\n)",
        "before its s_waitcnt lgkmcnt",
    ),
    "wait for a table": (
        "gfx803", "round.inc", "s_waitcnt lgkmcnt(0)", "", r"before its s_waitcnt lgkmcnt\(0\)",
    ),
    "wait for a filter's taps": (
        "gfx900", "resample.inc", "s_waitcnt lgkmcnt(0)  // for the taps", "",
        "before its s_waitcnt lgkmcnt",
    ),
    "wait for a delay's taps": (
        "gfx900", "delay.inc", "add_taps:\n    s_waitcnt vmcnt(0)", "add_taps:",
        "before its s_waitcnt vmcnt",
    ),
    "wait for store data": ("gfx601", "isa.inc", "s_waitcnt expcnt(0)", "", "s_waitcnt expcnt"),
    "LDS size": ("gfx900", "descriptor.inc", "size LDS_BYTES", "size 0", "of 0 declared"),
    "last word of LDS": (
        "gfx701", "descriptor.inc", "size LDS_BYTES", "size LDS_BYTES - 4", "declared",
    ),
    "LDS limit": ("gfx803", "isa.inc", "s_mov_b32 m0, -1", "", "past M0"),
    "barrier count": (
        "gfx900", "resident.inc", "s[s_waves], 1", "s[s_waves], 0", "wrong barrier count",
    ),
    "register count": ("gfx900", "descriptor.inc", "vgpr VGPRS", "vgpr VGPRS - 4", "is beyond"),
}  # fmt: skip


@pytest.mark.parametrize("name", STOPS)
def test_without_a_wait_or_a_size_the_emulator_stops(mutant, name):
    *change, cause = STOPS[name]
    with pytest.raises(KernelFault, match=cause):
        error_of(change[0], mutant(*change))


@pytest.mark.parametrize("target", ["gfx701", "gfx803"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("isa.inc", "buffer_wbinvl1\n", "buffer_wbinvl1_vol\n"), "volatile"),
        (("resident.inc", "s_mailbox, HOST_RESOURCE", "s_mailbox, DEVICE_RESOURCE"), "MTYPE 3"),
    ],
    ids=["the fence of gfx9", "a cached mailbox"],
)  # fmt: skip
def test_what_serves_gfx9_reads_stale_data_on_gfx7_and_gfx8(mutant, target, change, cause):
    with pytest.raises(KernelFault, match=cause):
        error_of(target, mutant(target, *change))


@pytest.mark.parametrize("target", ["gfx701", "gfx803"])
def test_a_launch_must_drop_the_lines_that_the_last_piano_left(mutant, target):
    def play_two_in_the_same_memory(code):
        runtime = EmulatedRuntime(target)
        runtime.machine.allocate = functools.cache(runtime.machine.allocate)
        for _ in range(2):
            engine = GcnEngine(runtime, scene()[0], Request(), code_object=code)
            audio = run(engine, scene()[1], 2)
            engine.stop()
        return error_db(audio, scene()[2][: len(audio)])

    assert play_two_in_the_same_memory(None) < -70
    with pytest.raises(KernelFault, match="volatile"):
        play_two_in_the_same_memory(mutant(target, "resident.inc", "forget_earlier_launches", ""))


def test_a_leader_that_leaves_without_telling_the_others_is_a_deadlock(mutant):
    code = mutant("gfx900", "resident.inc", "s_branch post_job", "s_branch leave")
    engine = GcnEngine(EmulatedRuntime("gfx900"), scene()[0], Request(), code_object=code)
    run(engine, scene()[1], 1)
    with pytest.raises(KernelFault, match="deadlock"):
        engine.stop()


def test_polling_is_bounded_even_if_the_clock_stands_still(mutant):
    code = mutant("gfx900", "resident.inc", "MOST_POLLS, 1 << 20", "MOST_POLLS, 100")
    runtime = EmulatedRuntime("gfx900")
    runtime.machine.clock_rate = 0
    run(GcnEngine(runtime, scene()[0], Request(), code_object=code), scene()[1], 1)
    assert not runtime.machine.run(20_000)


def test_the_assembler_checks_the_register_budget(mutant):
    with pytest.raises(ToolchainError, match="two waves must fit"):
        mutant("gfx900", "registers.inc", "vgpr v_hush", "vgpr v_hush, 64")
