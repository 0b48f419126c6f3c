"""Counts the assembly kernel's instructions on the emulator, and estimates its load on two cards.

Each window starts from a state captured on `cpu`, and is compared with it. docs/dev/gcn.md has the
results, and says what the estimate leaves out.
"""

import argparse
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gcnsynth import layout, midi
from gcnsynth.backends.choice import open_engine
from gcnsynth.backends.gcn.emulated import EmulatedRuntime
from gcnsynth.backends.gcn.emulator import Machine, Unit
from gcnsynth.backends.gcn.engine import GcnEngine
from gcnsynth.backends.interface import Request
from gcnsynth.engine.options import Sound
from gcnsynth.engine.span import schedule

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from playing import RATE, blocks_in, error_db, events_of, run  # noqa: E402

STORM = TESTS / "backends" / "gcn" / "storm.mid"
WINDOW_S = 0.02
CARDS = {"gfx601": ("HD 7770", 10, 1000e6), "gfx900": ("Vega 56", 56, 1156e6)}  # units, base clock
SIMDS_PER_UNIT = 4
ISSUE_CYCLES = 4
ARITHMETIC = "v_add_f32", "v_mad_f32", "v_fma_f32"
# In issue slots: quarter-rate functions, and one for each word that a lane moves.
SLOTS = {"v_rcp_f32": 4, "v_log_f32": 4, "v_exp_f32": 4, "2_b64": 4, "2_b32": 2}
SLOTS |= {"store_dwordx2": 2, "store_dwordx4": 4}
SLOTS |= {"buffer_load_dwordx2": 2, "buffer_load_dwordx4": 4}


@dataclass(frozen=True)
class Window:
    error_db: float
    instructions: int
    vector: int  # VALU, LDS and vector memory
    arithmetic: int
    valu_cycles: int  # of one SIMD
    all_cycles: int
    sounding: set[tuple[int, int]]  # stages and kinds of the banks that are awake at the end

    @property
    def share(self) -> float:
        return self.arithmetic / self.vector


def cycles(machine: Machine, *units: Unit) -> int:
    return sum(
        each.count
        * ISSUE_CYCLES
        * max([1, *(slots for end, slots in SLOTS.items() if each.mnemonic.endswith(end))])
        for each in machine.profile()
        if each.unit in units
    )


def measure(path: Path, target: str, start_s: float) -> Window:
    """Play one window of a file on the default preset."""
    tables, music = Sound(rate=RATE).tables(), midi.load(path)
    messages = np.column_stack(schedule(music, RATE, music.duration))
    events = events_of(tables, map(tuple, messages.tolist()))
    first, blocks = blocks_in(start_s), blocks_in(WINDOW_S)
    with closing(open_engine("cpu", tables)) as cpu:
        if first:
            run(cpu, events, first, job=256)
        state = cpu.capture()
        reference = run(cpu, events, blocks, first)
    runtime = EmulatedRuntime(target)
    with closing(GcnEngine(runtime, tables, Request())) as engine:
        engine.restore(state)
        audio = run(engine, events, blocks, first)
        states = np.frombuffer(engine.capture(), layout.TASK_STATE, len(tables.tasks))
    machine = runtime.machine
    awake = tables.tasks[(states["awake"] != 0) & (tables.tasks["modes"] > 0)]
    inner = machine.profile("run_resonators", "end_of_resonators")
    return Window(
        error_db=error_db(audio, reference),
        instructions=machine.executed,
        vector=sum(e.count for e in machine.profile() if e.unit not in (Unit.SALU, Unit.SMEM)),
        arithmetic=sum(each.count for each in inner if each.mnemonic in ARITHMETIC),
        valu_cycles=cycles(machine, Unit.VALU),
        all_cycles=cycles(machine, *Unit),
        sounding=set(awake[["stage", "kind"]].tolist()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=STORM)
    parser.add_argument("--at", nargs="+", type=float, default=[0, 5, 5.5], metavar="S")
    args = parser.parse_args()
    print("| Target | From | Error | Instructions | Vector | Arithmetic | Estimate |")
    print("|---" * 7 + "|")
    for target, (card, units, hertz) in CARDS.items():
        available = SIMDS_PER_UNIT * units * hertz * WINDOW_S
        for start_s in args.at:
            w = measure(args.file, target, start_s)
            print(
                f"| {target} | {start_s:g} s | {w.error_db:.0f} dB | {w.instructions:,} "
                f"| {w.vector:,} | {100 * w.share:.1f} % "
                f"| {100 * w.valu_cycles / available:.2f} to {100 * w.all_cycles / available:.2f} %"
                f" of the {card} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
