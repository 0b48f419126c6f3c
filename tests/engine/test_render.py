"""`gcnsynth.render` as a function."""

import io
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import mido
import numpy as np
import pytest
from pieces import RATE, TUNE, note, piece, render
from playing import db
from systems import not_on_windows

import gcnsynth
from gcnsynth import Note

NOTES = [Note(60, 80, 0, 0.5), Note(64, 80, 0.5, 1), Note(67, 80, 1, 1.5)]


def python(code):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_every_kind_of_source_gives_the_same_array_quietly(here, tune, capfd):
    sources = ["tune.mid", here / "tune.mid", io.BytesIO(TUNE), mido.MidiFile("tune.mid"), NOTES]
    for source in sources:
        assert np.array_equal(render(source), tune)
    assert tune.dtype == np.float32 and tune.shape[1] == 2
    assert tune.flags.c_contiguous and tune.flags.owndata and tune.flags.writeable
    assert capfd.readouterr() == ("", "")


def test_a_tail_longer_than_foreseen_is_kept(tune, monkeypatch):
    monkeypatch.setattr("gcnsynth.engine.render._SPARE_S", 0)
    assert np.array_equal(render(TUNE), tune)


def test_speed_transpose_and_channels(tune):
    other = [note(58, 0, 1), note(62, 1, 2), note(65, 2, 3), note(30, 0, 1, channel=4)]
    assert np.array_equal(render(piece(*other), speed=2, transpose=2, channels=[1]), tune)


def test_gain_dry_seed_and_settings(tune):
    assert np.allclose(render(TUNE, gain=-20), tune / 10, atol=1e-7)
    wet, dry = (render(TUNE, tail=1, dry=dry)[-RATE // 4 :] for dry in (False, True))
    assert db(dry) < db(wet) - 3
    for options in {"seed": 5}, {"settings": {"hammer.hardness": 3}}:
        assert not np.array_equal(render(TUNE, tail=0, **options), tune[: RATE * 3 // 2])


@pytest.mark.parametrize(
    ("source", "options", "error"),
    [
        (b"junk", {}, gcnsynth.MidiError),
        ("no/such.mid", {}, gcnsynth.MidiError),
        (TUNE, {"rate": 7999}, gcnsynth.OptionError),
        (TUNE, {"tail": -1}, gcnsynth.OptionError),
        (TUNE, {"start": 2}, gcnsynth.OptionError),
        (TUNE, {"duration": float("nan")}, gcnsynth.OptionError),
        (TUNE, {"backend": "abacus"}, gcnsynth.OptionError),
        (TUNE, {"preset": "no-such"}, gcnsynth.PresetError),
    ],
    ids=range(8),
)
def test_errors_are_the_packages_own(source, options, error):
    with pytest.raises(error):
        gcnsynth.render(source, **options)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit the address space")
def test_a_piece_too_long_for_memory_says_what_to_do():
    lines = python("""
        import resource, gcnsynth
        gcnsynth.render([(60, 80, 0, 0.1)], backend="cpu")
        resource.setrlimit(resource.RLIMIT_AS, (12 << 30, 12 << 30))
        try:
            gcnsynth.render([(60, 80, 0, 40000)], backend="cpu")
        except gcnsynth.OptionError as error:
            print(error)
    """)
    assert "667 minutes of audio take 15.4 GB" in lines[0] and "gcnsynth render" in lines[0]


def test_damage_is_a_warning_at_the_callers_line(tune):
    with pytest.warns(gcnsynth.GcnsynthWarning, match=r"byte \d+") as caught:
        audio = gcnsynth.render(TUNE[:-2], backend="cpu")
    assert caught[0].filename == __file__
    assert np.array_equal(audio, tune)


def test_threads_get_what_one_thread_gets():
    jobs = [[Note(40 + 5 * n, 90, 0, 0.3)] for n in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(render, jobs))
    for notes, audio in zip(jobs, together, strict=True):
        assert np.array_equal(audio, render(notes))


@not_on_windows("fork")
def test_a_forked_child_works_or_says_why_not():
    lines = python("""
        import gc, os, sys, threading, warnings
        import gcnsynth

        warnings.simplefilter("ignore", DeprecationWarning)
        NOTE = [(60, 80, 0, 0.1)]

        def in_child():
            if (child := os.fork()) == 0:
                try:
                    print(len(gcnsynth.render(NOTE, tail=0, backend="cpu")), flush=True)
                except gcnsynth.BackendError as error:
                    print(error, flush=True)
                gc.collect()
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0

        in_child()

        class Slow(os.PathLike):
            def __fspath__(self):
                inside.set()
                leave.wait()
                return str(gcnsynth.system.resources.DEMO)

        inside, leave = threading.Event(), threading.Event()
        thread = threading.Thread(target=lambda: gcnsynth.render(Slow(), duration=0, backend="cpu"))
        thread.start()
        inside.wait()
        in_child()
        leave.set()
        thread.join()
        in_child()
    """)
    assert lines[0] == "4800"
    assert "forked after" in lines[1] and "spawn" in lines[1]
    assert "forked after" in lines[2] and "spawn" in lines[2]


@not_on_windows("fork")
def test_a_forked_child_never_frees_what_a_driver_made():
    lines = python("""
        import gc, os, sys
        from gcnsynth.backends.forks import leak_in_children

        class Buffer:
            def __del__(self, write=os.write, pid=os.getpid, parent=os.getpid()):
                write(1, b"parent\\n" if pid() == parent else b"child\\n")

        leak_in_children(dropped := Buffer())
        leak_in_children(kept := Buffer())
        if os.fork() == 0:
            del dropped
            gc.collect()
            sys.exit()
        os.wait()
    """)
    assert lines == ["parent", "parent"]


def test_libraries_load_only_when_they_are_used(here):
    render(TUNE)  # so that the tables are in the cache
    lines = python("""
        import contextlib, io, sys
        HEAVY = {"mido", "rich", "scipy", "matplotlib", "distributed", "sounddevice"}
        import gcnsynth
        print(sorted((HEAVY | {"pyopencl", "soundfile"}) & set(sys.modules)))
        gcnsynth.render("tune.mid", backend="cpu")
        print(sorted((HEAVY | {"soundfile"}) & set(sys.modules)))
        from gcnsynth.cli.main import main
        with contextlib.redirect_stderr(io.StringIO()):
            assert main(["render", "tune.mid", "--backend", "cpu"]) == 0
        print(sorted(HEAVY & set(sys.modules)))
    """)
    assert lines == ["[]"] * 3


def test_a_thread_renders_after_the_main_thread_has_ended():
    """The slices go through waves, as on a graphics card."""
    assert python("""
        import threading
        import gcnsynth

        def late():
            threading.main_thread().join()
            notes, options = [(60, 80, 0, 0.5)], {"backend": "cpu", "tail": 0}
            whole = gcnsynth.render(notes, **options)
            print(whole.shape, gcnsynth.Clips([notes], seconds=0.5, backend="cpu")[0].audio.shape)

            from gcnsynth.backends.opencl import program, waves
            from gcnsynth.engine import scheduler

            device = program.find_devices("cpu")[0]
            on_cpu = waves.Waves(device, program.shape_for(device, portable=False))
            scheduler.open_waves = lambda *_, **__: on_cpu
            print(abs(gcnsynth.render(notes, **options) - whole).max() < 1e-4 * whole.max())

        threading.Thread(target=late).start()
    """) == ["(24000, 2) (8000,)", "True"]


def test_a_process_waits_for_the_work_of_its_pools():
    """A thread that is stopped within a driver's call could crash it."""
    assert python("""
        import time
        from gcnsynth.system.threads import Pool

        pool = Pool(1, "test")
        print(type(pool.submit(divmod, 1, 0).exception()).__name__)
        pool.submit(time.sleep, 0.2)
        pool.submit(print, "done")
    """) == ["ZeroDivisionError", "done"]
