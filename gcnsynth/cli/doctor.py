"""`gcnsynth doctor`: plays a test note through each back end, and looks for sound and MIDI.

Every check runs in a process of its own, so a driver that hangs or crashes is one more finding.
"""

import argparse
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from enum import StrEnum
from functools import partial
from multiprocessing.connection import Connection

import numpy as np

from gcnsynth.backends import passes
from gcnsynth.backends.choice import open_engine
from gcnsynth.backends.gcn import cards
from gcnsynth.backends.gcn.hardware import HipRuntime
from gcnsynth.backends.gcn.runtime import Card
from gcnsynth.diagnostics.selftest import compare, self_test
from gcnsynth.engine.options import Sound
from gcnsynth.engine.pipeline import Pipeline
from gcnsynth.errors import BackendError, DeviceError, GcnsynthError
from gcnsynth.layout import BLOCK
from gcnsynth.live.audio import audio_devices
from gcnsynth.live.ports import midi_inputs
from gcnsynth.midi import plain_text
from gcnsynth.midi.protocol import NOTE_ON
from gcnsynth.model.piano import build
from gcnsynth.realtime.child import Child, wait_for_messages
from gcnsynth.tables import Audio
from gcnsynth.version import VERSION

TIMEOUT_S = 120.0  # for one check; a first OpenCL build can take most of a minute

_KEY, _KEY_HZ = 69, 440.0
_SHORT_BLOCKS = 40  # about 50 ms, which the emulator plays in a second or two
_LONG_BLOCKS = 400  # in less, the hammer's thump and the board pull the peak a hertz or two away
_QUIETEST, _PITCH_TOLERANCE = 1e-3, 0.03
_PLAYERS = "cpu", "gpu", "gcn"


class Verdict(StrEnum):
    """Only what is there and goes wrong has failed."""

    OK = "ok"
    MISSING = "missing"
    FAILED = "FAILED"


Findings = Iterator[tuple[Verdict, str]]
Check = Callable[[], Findings]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are no options."""


def run(args: argparse.Namespace) -> int:
    """Print the report. The status is 1 if anything has failed, or nothing can play."""
    print(f"gcnsynth {VERSION}, Python {platform.python_version()}, {platform.platform()}")
    with suppress(OSError):
        passes.OPENCL.forget_all()
    seen = set()
    for name, check in CHECKS.items():
        for verdict, text in isolated(name, check):
            print(f"{name:13} {verdict:8} {plain_text(text)}", flush=True)
            seen.add((name, verdict))
    if seen & {("gcn", Verdict.OK), ("gcn", Verdict.FAILED)}:
        print("The developers have no AMD card: please send them all of this report.")
    failed = any(verdict == Verdict.FAILED for _, verdict in seen)
    return int(failed or not any((name, Verdict.OK) in seen for name in _PLAYERS))


def isolated(name: str, check: Check, timeout_s: float = TIMEOUT_S) -> Findings:
    """A check's findings, and then whatever has cut it short."""
    deadline = time.monotonic() + timeout_s
    with Child(name, _send_findings, check) as child:
        try:
            while (left := deadline - time.monotonic()) > 0:
                wait_for_messages([child], left)
                for finding in child.receive():
                    if not isinstance(finding, tuple):
                        return
                    yield finding
        except (GcnsynthError, RuntimeError) as error:  # the second holds a traceback
            yield Verdict.FAILED, str(error).strip().splitlines()[-1]
        else:
            yield Verdict.FAILED, f"no answer in {timeout_s:g} s: the driver may have hung"


def _send_findings(link: Connection, check: Check) -> None:
    for finding in check():
        link.send(finding)
    link.send(None)


def _open(backend: str) -> Pipeline:
    sound = Sound(backend=backend)
    return Pipeline(sound, tables=build(sound.instrument, sound.rate, [_KEY]))


def _has_no_device(backend: str) -> bool:
    if backend not in ("cpu", "gpu"):
        return False
    try:
        from gcnsynth.backends.opencl.program import find_devices
    except BackendError:
        return True
    return not find_devices(backend)


def _play(pipeline: Pipeline, blocks: int) -> Audio:
    with closing(pipeline):
        pipeline.action.play([(0, NOTE_ON, _KEY, 90)])
        jobs = []
        while pipeline.submit(blocks) or pipeline.in_flight:
            jobs.append(pipeline.collect().copy())
        return np.concatenate(jobs)


def judge_note(audio: Audio, rate: int) -> str:
    """Describe the test note, or raise `BackendError` if it is not that."""
    if not np.isfinite(audio).all() or np.abs(audio).max() < _QUIETEST:
        raise BackendError("the test note is silent, or not a number")
    hertz = np.abs(np.fft.rfft(audio * np.hanning(len(audio))[:, None], rate, axis=0)).sum(axis=1)
    low, high = round(0.7 * _KEY_HZ), round(1.4 * _KEY_HZ)
    pitch = low + int(hertz[low:high].argmax())
    if abs(pitch / _KEY_HZ - 1) > _PITCH_TOLERANCE:
        raise BackendError(f"the test note is at {pitch} Hz, not {_KEY_HZ:g}")
    return f"A4 at {pitch} Hz" if len(audio) >= _LONG_BLOCKS * BLOCK else "A4"


def check_note(backend: str) -> Findings:
    """The test note on a piano with one key, compared with `cpu` where that works."""
    try:
        pipeline = _open(backend)
    except BackendError as error:
        yield Verdict.MISSING if _has_no_device(backend) else Verdict.FAILED, str(error)
        return
    audio = _play(pipeline, _SHORT_BLOCKS if backend == "gcn-emulator" else _LONG_BLOCKS)
    reference = None
    remarks = [judge_note(audio, pipeline.tables.rate)]
    if backend != "cpu":
        with suppress(BackendError):  # Its own check reports that.
            reference = _play(_open("cpu"), _SHORT_BLOCKS)
    if reference is not None:
        remarks.append(compare(audio[: len(reference)], reference))
    yield Verdict.OK, f"{pipeline.engine.device}: {', '.join(remarks)}"


def check_gcn() -> Findings:
    """The self-test on every card that can run the assembly kernel, and then the test note."""
    try:
        usable = cards.usable_cards()
    except BackendError as error:
        yield Verdict.MISSING, str(error)
        return
    for card in usable:
        yield from _test_card(card)
    yield from check_note("gcn")


def _test_card(card: Card) -> Findings:
    tested = cards.identity(card)
    passes.GCN.forget(tested)  # first, so that a test that hangs leaves no pass behind
    yield Verdict.OK, f"{card.name} ({card.target}), {card.compute_units} units, {card.driver}"
    tables = Sound().tables()
    for line in self_test(partial(HipRuntime, card), partial(open_engine, "cpu", tables), tables):
        yield Verdict.OK, line
    try:
        passes.GCN.store(tested, f"{card}\n")
    except OSError as error:
        yield Verdict.MISSING, f"the pass cannot be stored ({error}): use --backend gcn to get it"
    else:
        yield Verdict.OK, "the self-test has passed, so --backend auto now picks this card"


def check_audio() -> Findings:
    """PortAudio, and a sound card."""
    try:
        device = audio_devices()[0]
        behind = f", through {device.server.name} at {device.rate} Hz" if device.server else ""
        yield Verdict.OK, device.name + behind
    except DeviceError as error:
        yield Verdict.MISSING, str(error)


def check_formats() -> Findings:
    """libsndfile."""
    try:
        from gcnsynth.files.compressed import LIBRARY
    except GcnsynthError as error:
        yield Verdict.MISSING, str(error)
    else:
        yield Verdict.OK, f"FLAC, Ogg and MP3, through {LIBRARY}"


def check_midi() -> Findings:
    """A MIDI system, and a keyboard."""
    try:
        systems = midi_inputs()
    except DeviceError as error:
        yield Verdict.MISSING, str(error)
        return
    if ports := [f"{port} ({system})" for system, names in systems.items() for port in names]:
        yield Verdict.OK, ", ".join(ports)
    else:
        yield Verdict.MISSING, f"{' and '.join(systems)} can be used, but plug a keyboard in"


CHECKS: dict[str, Check] = {
    "cpu": partial(check_note, "cpu"),
    "gpu": partial(check_note, "gpu"),
    "gcn": check_gcn,
    "gcn-emulator": partial(check_note, "gcn-emulator"),
    "audio": check_audio,
    "midi": check_midi,
    "formats": check_formats,
}
