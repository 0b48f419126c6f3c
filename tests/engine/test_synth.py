import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import mido
import numpy as np
import pytest
from playing import RATE, db, error_db, everything
from systems import not_on_windows

import gcnsynth
from gcnsynth import OptionError, Synth
from gcnsynth.backends.card_sharing import SHARED_FOR_S
from gcnsynth.backends.mailbox import IDLE_S, LIFE_S, ResidentEngine
from gcnsynth.backends.opencl import program
from gcnsynth.layout import JOB_EVENTS


def note(key=60, velocity=90):
    return mido.Message("note_on", note=key, velocity=velocity)


def cc(number, value):
    return mido.Message("control_change", control=number, value=value)


def played(sizes, messages, frames, pause=lambda now: None, **options):
    """Audio of messages that are each sent just before the buffer that holds them."""
    waiting, chunks, now = sorted(messages), [], 0
    with Synth(**options) as synth:
        while now < frames:
            size = min(sizes[len(chunks) % len(sizes)], frames - now)
            while waiting and waiting[0][0] < now + size:
                frame, *data = waiting.pop(0)
                synth.send(mido.Message.from_bytes(data), frame - now)
            chunks.append(synth.process(size))
            now += size
            pause(now)
    return np.concatenate(chunks)


@pytest.mark.parametrize("rate", [48000, 16000])
@pytest.mark.parametrize("sizes", [[1], [32], [64], [100, 0, 3, 1000, 63, 65]])
def test_output_does_not_depend_on_buffer_sizes(backend, sizes, rate):
    # Loud enough for the limiter, and with a glide of the volume.
    messages, options = [*everything(0.2), (3000, 0xB0, 11, 90)], {"gain": 30, "rate": rate}
    whole = played([9600], messages, 9600, backend=backend, **options)
    assert whole.dtype == np.float32
    assert whole.shape == (9600, 2)
    assert 0.76 < np.abs(whole).max() < 1
    assert np.array_equal(played(sizes, messages, 9600, backend=backend, **options), whole)


@pytest.mark.parametrize("buffer", [1, 200])
def test_a_stated_buffer_size_changes_no_sample_even_if_it_is_exceeded(backend, buffer):
    whole = played([4800], everything(0.1), 4800, backend=backend)
    stated = played([32, 1000, 200], everything(0.1), 4800, backend=backend, buffer=buffer)
    assert np.array_equal(stated, whole)
    with pytest.raises(OptionError, match="at least one frame"):
        Synth(buffer=0)


def test_a_buffer_longer_than_several_jobs(backend):
    frames = 70 * RATE
    messages = [(n * 7 * RATE, 0x90, 90 + n, 90) for n in range(10)]
    whole = played([frames], messages, frames, backend=backend)
    assert np.array_equal(played([50000], messages, frames, backend=backend), whole)


@pytest.mark.parametrize("offset", [0, 1, 63, 64, 1000])
def test_a_note_starts_on_its_sample(backend, offset):
    def onset(offset):
        with Synth(backend=backend, dry=True) as synth:
            synth.send(note(), offset)
            return synth.process(offset + synth.latency + 4000)[synth.latency :], synth.latency

    audio, latency = onset(offset)
    assert latency <= 64
    assert np.flatnonzero(audio[:, 0])[0] == offset + 1  # the felt is just touching at `offset`
    assert error_db(audio[offset:], onset(0)[0]) < -70


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 32000, 44100, 96000])
def test_latency_is_within_64_frames_at_any_rate(rate):
    with Synth(rate=rate) as synth:
        assert synth.latency <= 64


def test_messages_may_be_sent_in_any_order_and_far_ahead(backend):
    messages = everything(0.3)
    with Synth(backend=backend) as synth:
        for frame, *data in reversed(messages):
            synth.send(mido.Message.from_bytes(data), frame)
        audio = np.concatenate([synth.process(500) for _ in range(30)])
    assert np.array_equal(audio, played([15000], messages, 15000, backend=backend))


def test_more_events_than_a_job_holds_are_all_played(backend):
    messages = [(n * 8, 0x90 - 16 * (n % 3 == 0), 80 + n % 29, 30) for n in range(JOB_EVENTS)]
    frames = 9 * JOB_EVENTS
    whole = played([frames], messages, frames, backend=backend)
    assert np.array_equal(whole, played([2048], messages, frames, backend=backend))


def test_an_idle_synth_resumes_exactly(backend):
    def pause(now):
        time.sleep(3 * IDLE_S * (now in (1000, 5000)))

    messages = everything(0.2)
    paused = played([500], messages, 9600, pause, backend=backend)
    assert np.array_equal(paused, played([9600], messages, 9600, backend=backend))


def test_hand_overs_between_kernels_leave_no_trace(gpu):
    messages, step_s = everything(0.4), 0.01
    size = int(19200 * step_s / (3 * LIFE_S))
    slow = played([size], messages, 19200, lambda _: time.sleep(step_s), backend="gpu")
    assert np.array_equal(slow, played([19200], messages, 19200, backend="gpu"))


def test_several_synths_in_one_thread_take_turns(backend):
    with ExitStack() as stack:
        synths = [stack.enter_context(Synth(backend=backend)) for _ in range(4)]
        for synth in synths:
            synth.send(note())
        rounds = np.array([[synth.process(256) for synth in synths] for _ in range(100)])
    assert rounds.any(axis=(2, 3)).all() and (rounds == rounds[:, :1]).all()


def test_a_closed_synth_leaves_nothing_to_the_next(backend):
    fresh = played([480], everything(0.1), 4800, backend=backend)
    with Synth(backend=backend, seed=5) as loud:
        loud.send(note())
        loud.process(4801)  # which leaves a job in flight
    assert np.array_equal(played([480], everything(0.1), 4800, backend=backend), fresh)


def test_closing_a_piano_does_not_wait_for_another_to_leave_the_card(gpu):
    time.sleep(SHARED_FOR_S)  # so that earlier tests' pianos do not count as company
    with Synth(backend="gpu") as playing:
        if not isinstance(engine := playing._pipeline.engine, ResidentEngine):
            pytest.skip("this GPU gets plain launches")
        with Synth(backend="gpu") as retired:
            playing.process(480)
        del retired
        assert engine._running()


def test_more_synths_than_a_gpu_can_hold_share_it(backend):
    def one(_):
        return played([480], everything(0.5), 24000, backend=backend)

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(one, range(8)))
    assert all(np.array_equal(result, results[0]) for result in results)


def test_two_processes_share_a_device(backend):
    code = (
        "import gcnsynth, zlib\n"
        f"with gcnsynth.Synth(backend={backend!r}) as synth:\n"
        "    synth.send_bytes(0x90, 40, 100)\n"
        "    print(sum(zlib.crc32(synth.process(256)) for _ in range(800)))"
    )
    command = [sys.executable, "-c", code]
    children = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    first, second = (int(child.communicate(timeout=120)[0]) for child in children)
    assert first == second


def test_volume_and_expression_scale_the_sound():
    def level(*controls):
        with Synth() as synth:
            for control in controls:
                synth.send(control)
            synth.send(note(), 1000)
            return db(synth.process(6000))

    plain = level()
    assert level(cc(7, 100)) == level(cc(7, 127)) == plain
    assert level(cc(7, 50)) - plain == pytest.approx(-12.04, abs=0.01)
    assert level(cc(7, 50), cc(11, 64)) - plain == pytest.approx(-23.95, abs=0.01)
    assert level(cc(11, 0), cc(121, 0)) == plain
    assert level(cc(7, 0).copy(channel=5)) == pytest.approx(plain, abs=0.5)


def test_numpy_integers_play_like_plain_ones():
    def audio(kind):
        with Synth() as synth:
            synth.send_bytes(*map(kind, (0x99, 60, 90)))
            synth.send_bytes(*map(kind, (0x89, 60, 0)), offset=5000)
            return synth.process(20000)

    assert np.array_equal(audio(np.uint8), audio(int))


def test_all_sound_off_silences_undamped_strings_and_the_room():
    with Synth() as synth:
        for message in cc(64, 127), note(30, 127), note(100, 127):
            synth.send(message)
        loud = db(synth.process(RATE // 2))
        synth.send(cc(120, 0))
        assert db(synth.process(RATE // 4)[-1000:]) < loud - 80
        synth.send(note(30, 127))
        assert db(synth.process(RATE // 2)) > loud - 10


def test_other_messages_are_passed_over():
    others = [mido.Message(kind) for kind in ("clock", "pitchwheel", "songpos", "program_change")]
    others += [
        mido.MetaMessage("end_of_track"),
        mido.Message("sysex", data=[1]),
        note(20),
        note(109),
    ]
    with Synth() as synth:
        for message in others:
            synth.send(message)
        assert not synth.process(1000).any()


def test_misuse_gets_a_clear_error():
    with Synth() as synth:
        with pytest.raises(gcnsynth.OptionError, match="offset"):
            synth.send(note(), -1)
        with pytest.raises(gcnsynth.OptionError, match="not a MIDI message"):
            synth.send_bytes(0x90, 60, 200)
        with pytest.raises(gcnsynth.OptionError, match="-1 frames"):
            synth.process(-1)
    with pytest.raises(gcnsynth.BackendError, match="closed"):
        synth.process(1)
    with pytest.raises(gcnsynth.OptionError, match="8000 to 192000"):
        Synth(rate=48)
    with pytest.raises(gcnsynth.OptionError, match="choose from"):
        Synth(backend="cuda")


def test_only_auto_falls_back(monkeypatch):
    find = program.find_devices
    if not find("cpu"):
        pytest.skip("no OpenCL CPU")
    monkeypatch.setattr(program, "find_devices", lambda kind: find(kind) if kind == "cpu" else [])
    with pytest.raises(gcnsynth.BackendError, match="no OpenCL GPU"):
        Synth(backend="gpu")
    with Synth() as synth:
        assert synth.backend == "cpu"


@not_on_windows("fork")
def test_a_child_forked_beside_an_open_synth_is_refused_and_exits(backend):
    code = (
        "import gcnsynth, os, sys\n"
        f"synth = gcnsynth.Synth(backend={backend!r})\n"
        "synth.send_bytes(0x90, 40, 100)\n"
        "for _ in range(10):\n"
        "    synth.process(64)\n"
        "    if not os.fork():\n"
        "        try: synth.process(640)\n"
        "        except gcnsynth.BackendError as error: print('spawn' in str(error))\n"
        "        sys.exit()\n"
        "    assert os.wait()[1] == 0\n"
        "assert synth.process(640).any()"
    )
    command = [sys.executable, "-W", "ignore", "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert (done.stdout.split(), done.stderr) == (["True"] * 10, "")
