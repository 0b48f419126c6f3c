"""`gcnsynth play` on a real JACK server, recorded by this process."""

import numpy as np
import pytest
from live.music import (
    ENGINE_FAULTS,
    PEDAL_DOWN,
    breaking_engine,
    find,
    off,
    on,
    trimmed,
    write_midi,
)
from midi.builders import C4, E4, rpn, smf
from waiting import until

import gcnsynth

RIG = "--audio", "RECORD", "--backend", "cpu"
RIGHT = "\x1b[C"


@pytest.fixture
def short(tmp_path):
    events = [(0, on(48)), (0.1, on(64)), (0.2, PEDAL_DOWN), (0.3, off(48)), (0.5, off(64))]
    return write_midi(tmp_path / "short.mid", events)


@pytest.fixture
def long(tmp_path):
    """Short notes, which sound on only because of a pedal that went down at the start."""
    notes = [(t / 2, on(40 + t % 23, 60 + t % 7)) for t in range(200)]
    ends = [(seconds + 0.1, off(message[1])) for seconds, message in notes]
    return write_midi(tmp_path / "long.mid", [(0, PEDAL_DOWN), *notes, *ends], "[red]A\x1b]0;B")


@pytest.mark.parametrize("server", [{"rate": 44100}], indirect=True)
def test_the_recording_equals_the_render_at_the_cards_own_rate(run, recorder, short):
    command = run("play", short, "--tail", 0.3, "--start", 0.15, *RIG)
    assert command.finish() == 0
    assert "44100 Hz, computed on cpu" in command.said
    assert "\x1b" not in command.said
    render = gcnsynth.render(short, rate=44100, start=0.15, tail=0.3, backend="cpu")
    assert np.array_equal(trimmed(recorder.audio()), trimmed(render))


def test_play_follows_the_tuning_and_the_chosen_tracks(run, recorder, tmp_path):
    (path := tmp_path / "sharp.mid").write_bytes(smf(rpn(1, 1, 96), C4, E4))
    assert run("play", path, "--tracks", 2, "--tail", 0.1, *RIG).finish() == 0
    render = gcnsynth.render(smf(rpn(1, 1, 96) + C4), tail=0.1, backend="cpu")
    assert np.array_equal(trimmed(recorder.audio()), trimmed(render))


def test_files_play_in_turn_and_a_bad_one_is_passed_over(run, recorder, short, long):
    words = long, "missing.mid", short, "--duration", 0.4, "--tail", 0.1
    # With OpenCL loaded the children cannot be forked, and are spawned as on other systems.
    command = run("play", *words, *RIG, prelude="import pyopencl")
    assert command.finish() == 1
    assert "missing.mid: No such file" in command.said
    first, second = (
        gcnsynth.render(f, duration=0.4, tail=0.1, backend="cpu") for f in (long, short)
    )
    assert find(first, recorder.audio()) + len(first) <= find(second, recorder.audio())


def test_pause_and_seek_in_a_terminal(run, recorder, long):
    import termios

    render = gcnsynth.render(long, tail=0, backend="cpu")
    command = run("play", long, *RIG, terminal=True)
    recorder.wait_for_sound()
    before = find(recorder.take(0.1), render)
    command.type(" ")
    command.expect("paused")
    recorder.wait_for_silence(under=0)
    faded = trimmed(recorder.audio())
    assert np.abs(faded[-5:]).max() < 0.02 * np.abs(faded).max()

    command.type(" ")
    recorder.wait_for_sound()
    resumed = recorder.take(0.2)[1024:]
    assert before < len(faded) <= find(resumed, render)

    command.type(" " + 2 * RIGHT)
    recorder.wait_for_silence(under=0)
    command.type(" ")
    recorder.wait_for_sound()
    assert find(recorder.take(0.3)[1024:], render) >= len(faded) + 10 * 48000

    command.type("q")
    assert command.finish() == 0
    assert "[red]A]0;B" in command.said
    assert "\x1b]0;" not in command.said
    for word in "sustain", "level", "cpu, load", "latency", "dropouts":
        assert word in command.said
    assert termios.tcgetattr(command.terminal)[3] & termios.ECHO


def test_ctrl_c_fades_out(run, recorder, long):
    command = run("play", long, *RIG)
    recorder.wait_for_sound()
    assert command.interrupt() == 130
    heard = trimmed(recorder.audio())
    assert np.abs(heard[-5:]).max() < 0.02 * np.abs(heard).max()


def test_the_server_dies(run, server, recorder, long):
    command = run("play", long, *RIG)
    recorder.wait_for_sound()
    server.process.kill()
    assert command.finish() == 1
    assert "recorder (JACK) has stopped: it was unplugged, or its server has died" in command.said


def test_a_rate_or_a_name_that_is_not_there(run, recorder, short):
    rate = run("play", short, "--rate", 96000, *RIG)
    assert rate.finish() == 1
    assert "cannot run at 96000 Hz: leave out --rate to use its own 48000 Hz" in rate.said
    name = run("play", short, "--audio", "tuba")
    assert name.finish() == 1
    assert "no sound device has 'tuba' in its name" in name.said
    assert "recorder (JACK)" in name.said


@pytest.mark.parametrize("fault", ENGINE_FAULTS)
def test_a_failed_engine_plays_nothing(run, recorder, short, tmp_path, fault):
    code, message = ENGINE_FAULTS[fault]
    (tmp_path / "break").touch()
    hurry = (
        "from gcnsynth.live.playback import player; player.TIMEOUT_S = 1"
        if fault == "stall"
        else ""
    )
    command = run("play", short, *RIG, prelude=breaking_engine(code) + hurry)
    assert command.finish() == 1
    assert message in command.said
    assert not recorder.audio().any()


@pytest.mark.parametrize("server", [{"patient": False}], indirect=True)
def test_killing_the_command_takes_its_children_along(run, recorder, long):
    command = run("play", long, *RIG)
    recorder.wait_for_sound()
    command.process.kill()
    command.finish()
    until(lambda: not recorder.ports[0].number_of_connections, "the audio process to leave")
