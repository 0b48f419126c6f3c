"""`gcnsynth live` on a real JACK server. This process sends the MIDI and records the audio."""

import re
import signal
import time

import numpy as np
import pytest
import soundfile
from live.music import (
    ENGINE_FAULTS,
    HUSH,
    PEDAL_DOWN,
    PEDAL_UP,
    breaking_engine,
    messages_in,
    off,
    on,
)
from live.rig import Keyboard, onsets
from waiting import until

import gcnsynth
from gcnsynth.live.keyboard import journal

TAKES = "--record", "take.wav", "--record-midi", "take.mid"

# RtMidi serves the systems that need hardware. To try it here, its JACK code is given the
# system's libjack in place of the wheel's.
RTMIDI_ON_JACK = """
import ctypes, ctypes.util
from gcnsynth.live import ports
ctypes.CDLL(ctypes.util.find_library("jack"), ctypes.RTLD_GLOBAL)
ports.SYSTEMS["jack"] = ports.MidiSystem("jack", "rtmidi", "UNIX_JACK", "")
"""


def pitch(audio):
    """The key of the strongest partial between C3 and C5."""
    hertz = np.fft.rfftfreq(48000, 1 / 48000)
    spectrum = np.abs(np.fft.rfft(audio.sum(axis=1), 48000)) * (hertz > 125) * (hertz < 540)
    return 69 + 12 * np.log2(hertz[spectrum.argmax()] / 440)


def recorded(path, count):
    """Wait until the MIDI take, which is still being written, has so many messages."""

    def enough():
        try:
            return len(messages_in(path)) >= count
        except (EOFError, OSError):  # caught in the middle of a write
            return False

    until(enough, "the MIDI take")


def test_it_finds_the_keyboard_and_the_card_by_itself(run, server, recorder, keyboard):
    Keyboard(server, "Midi-Through")
    prelude = "from gcnsynth.live import ports; del ports.SYSTEMS['alsa']"  # not this desk's own
    prelude += "\nfrom gcnsynth.live import audio; every = audio.audio_devices"
    prelude += "\naudio.audio_devices = lambda: [d for d in every() if d.api == 'JACK']"
    command = run("live", prelude=prelude)
    command.expect("playing through system (JACK) at 48000 Hz")
    command.expect("listening to Test Keys:out (jack)\n")
    command.expect("ready")
    for source, port in zip(
        recorder.client.get_ports("gcnsynth-audio"), recorder.ports, strict=True
    ):
        port.connect(source)
    keyboard.send(on(69))
    recorder.wait_for_sound()
    assert pitch(recorder.take(0.3)) == pytest.approx(69, abs=0.2)
    assert command.interrupt() == 130


def test_takes_hold_what_was_sent_and_heard(live, recorder, keyboard, tmp_path):
    (tmp_path / "take.wav").write_text("yesterday's")
    command = live(*TAKES, "--midi", "test k")
    music = [(0xB0, 88, 40), on(60), (0xB0, 66, 127), (0xB0, 67, 90), on(64, 50, 3), PEDAL_DOWN]
    music += [(0xB0, 7, 90), (0xB0, 11, 100), off(60), (0xB0, 121, 0), (0xB3, 123, 0), on(67)]
    ignored = [(0xF8,), (0xE0, 0, 64), (0xF0, 1, 2, 0xF7), (0x90, 60), (0x90, 200, 200), (0xF4,)]
    keyboard.play([(900 * i, message) for i, message in enumerate(ignored + music)])
    recorded(tmp_path / "take-2.mid", len(music))
    recorder.take(0.2)
    heard = recorder.audio()
    assert command.interrupt() == 130

    assert "saved take-2.wav" in command.said
    assert (tmp_path / "take.wav").read_text() == "yesterday's"
    assert messages_in(tmp_path / "take-2.mid") == [*music, off(67)]
    take, rate = soundfile.read(tmp_path / "take-2.wav", dtype="float32")
    assert rate == 48000
    # Where load has made a buffer late, the speakers have had a silent one that the take has not.
    heard, take = (a[: len(a) // 1024 * 1024].reshape(-1, 2048) for a in (heard, take))
    heard, take = (a[np.abs(a).max(axis=1) > 1e-4] for a in (heard, take))
    assert len(heard) > 10
    np.testing.assert_allclose(take[: len(heard)], heard, rtol=0, atol=2**-23)


def test_a_virtual_port_with_an_inverted_pedal_and_another_period(
    live, recorder, keyboard, tmp_path
):
    command = live("--virtual", "--invert-sustain", "--buffer", 256, *TAKES)
    assert not keyboard.port.number_of_connections
    keyboard.port.connect("gcnsynth:gcnsynth")
    keyboard.play([(0, PEDAL_UP), (0, on(48)), (2000, off(48))])
    recorder.wait_for_sound()
    assert np.abs(recorder.take(1)[-9600:]).max() > 1e-3
    keyboard.unplug()  # the DAW quits with the pedal down
    recorder.wait_for_silence()
    command.signal(signal.SIGTERM)
    command.finish()
    assert messages_in(tmp_path / "take.mid") == [PEDAL_DOWN, on(48), off(48), PEDAL_UP]


@pytest.mark.parametrize("prelude", ["", RTMIDI_ON_JACK], ids=["jack", "rtmidi"])
def test_unplugging_releases_the_keys_and_it_reconnects(live, server, recorder, tmp_path, prelude):
    command = live(*TAKES, prelude=prelude)
    assert "waiting for a MIDI keyboard" in command.said
    keyboard = Keyboard(server)
    command.expect("listening to Test Keys:out")
    keyboard.send(PEDAL_DOWN, on(40), on(47, channel=5))
    recorder.wait_for_sound()
    keyboard.unplug()
    command.expect("Test Keys:out is unplugged; its keys and pedals are released")
    recorder.wait_for_silence()

    keyboard = Keyboard(server)
    command.expect("listening to Test Keys:out")
    keyboard.send(on(69))
    recorder.wait_for_sound()
    assert command.interrupt() == 130
    released = [off(40), off(47, 5), PEDAL_UP]
    assert messages_in(tmp_path / "take.mid")[3:] == [*released, on(69), off(69)]


def test_unplugging_one_keyboard_leaves_the_other_alone(live, server, keyboard, tmp_path):
    pedals = Keyboard(server, "Pedals")
    command = live(*TAKES)
    pedals.send(PEDAL_DOWN)
    keyboard.send(on(60))
    pedals.unplug()
    command.expect("Pedals:out is unplugged")
    keyboard.send(on(62))
    recorded(tmp_path / "take.mid", 4)
    assert messages_in(tmp_path / "take.mid") == [PEDAL_DOWN, on(60), PEDAL_UP, on(62)]


def test_a_program_change_switches_piano_and_keeps_the_pedal(live, recorder, keyboard, tmp_path):
    (tmp_path / "low.toml").write_text("[tuning]\nconcert_pitch_hz = 415.3\n")
    workers = "import gcnsynth.live.keyboard.builder as b; b.cores = lambda: 3"
    command = live("--program", "low.toml", "--record-midi", "take.mid", prelude=workers)
    keyboard.send(PEDAL_DOWN, (0xC0, 9))
    command.expect("there is no program 10; the last is 2")
    keyboard.send((0xC0, 1))
    command.expect("program 2, low.toml")
    recorder.take(0.1)
    keyboard.play([(0, on(69)), (1000, off(69))])
    ringing = recorder.take(1)[-24000:]
    assert np.abs(ringing).max() > 1e-3
    assert pitch(ringing) == pytest.approx(68, abs=0.2)
    keyboard.send(PEDAL_UP)
    recorder.wait_for_silence()
    assert messages_in(tmp_path / "take.mid") == [PEDAL_DOWN, (0xC0, 1), on(69), off(69), PEDAL_UP]
    assert [messages_in(take) for take in journal.takes()] == [
        [(0xC0, 1), PEDAL_DOWN, on(69), off(69), PEDAL_UP]
    ]


def test_keys_change_preset_and_volume_and_record(live, recorder, keyboard, tmp_path):
    (tmp_path / "low.toml").write_text("[tuning]\nconcert_pitch_hz = 415.3\n")
    command = live("--program", "low.toml", terminal=True)
    assert recorder.client.get_ports("gcnsynth-audio:", is_audio=True)

    def note():
        keyboard.send(on(69))
        recorder.wait_for_sound()
        heard = recorder.take(0.3)
        keyboard.send(HUSH)
        recorder.wait_for_silence()
        return round(pitch(heard))

    command.type("\x1b[C")
    command.expect("gcnsynth: program 2, low.toml")
    keyboard.send(PEDAL_DOWN)
    recorder.take(0.2)
    peaks = []
    for keys, name in ("", "take"), ("-" * 7 + "+", "take-2"):
        command.type(keys + "r")
        command.expect(f"recording to {name}.mid")
        assert note() == 68
        command.type("r")
        command.expect(f"saved {name}.mid")
        peaks.append(np.abs(soundfile.read(tmp_path / f"{name}.wav")[0]).max())
    assert 20 * np.log10(peaks[1] / peaks[0]) == pytest.approx(-6, abs=0.3)
    assert messages_in(tmp_path / "take.mid") == [PEDAL_DOWN, (0xC0, 1), on(69), HUSH, PEDAL_UP]
    live_audio = soundfile.read(tmp_path / "take.wav")[0]
    again = gcnsynth.render(tmp_path / "take.mid", backend="cpu", dry=True)
    assert abs(np.abs(again).argmax() - np.abs(live_audio).argmax()) < 2 * 480
    command.type("1")
    command.expect("gcnsynth: program 1, concert-grand")
    assert note() == 69
    command.type("q")
    assert command.finish() == 0


def test_a_flood_loses_no_note_off(live, recorder, keyboard, tmp_path):
    command = live(*TAKES)
    notes = [(36 + i % 40, i % 16) for i in range(7500)]
    flood = [message for key, c in notes for message in (on(key, 40, c), off(key, c))]
    keyboard.play([(round(i * 4.8), message) for i, message in enumerate(flood)])
    recorded(tmp_path / "take.mid", len(flood))
    recorder.wait_for_silence()
    assert command.interrupt() == 130
    assert messages_in(tmp_path / "take.mid") == flood


def test_a_stall_is_counted_and_latency_returns(live, server, recorder, keyboard):
    command = live()
    for _ in range(3):  # more in all than the latency that is accepted below
        command.signal(signal.SIGSTOP)
        time.sleep(0.1)
        command.signal(signal.SIGCONT)
        recorder.take(0.1)
    keyboard.play([(t * 9000 + at, m) for t in range(6) for at, m in ((0, on(72)), (3000, HUSH))])
    recorder.take(0.2)
    assert command.interrupt() == 130
    assert int(re.findall(r"stopped; dropouts (\d+)", command.said)[0]) >= 1
    delays = onsets(recorder, [frame for frame, m in keyboard.sent if m == on(72)], 9000)
    assert min(delay for delay in delays if delay) <= 3 * server.period


@pytest.mark.parametrize("server", [{"patient": False}], indirect=True)
def test_a_note_off_that_jack_drops_in_a_stall_leaves_no_stuck_note(live, recorder, keyboard):
    command = live()
    until(lambda: keyboard.send(on(36, 120)) or recorder.take(0.1).any(), "sound")
    command.signal(signal.SIGSTOP)
    keyboard.play([(4800, off(36)), (9600, (0xFE,))])
    command.signal(signal.SIGCONT)
    recorder.wait_for_silence()


def test_the_server_dies_and_the_takes_stay_readable(live, server, recorder, keyboard, tmp_path):
    command = live(*TAKES)
    keyboard.send(on(60))
    recorder.wait_for_sound()
    server.process.kill()
    assert command.finish() == 1
    assert "server has died" in command.said
    assert np.abs(soundfile.read(tmp_path / "take.wav")[0]).max() > 1e-3
    assert messages_in(tmp_path / "take.mid") == [on(60), off(60)]


@pytest.mark.parametrize("server", [{"patient": False}], indirect=True)
@pytest.mark.parametrize("fault", ENGINE_FAULTS)
def test_a_failed_engine_gives_silence(live, recorder, keyboard, tmp_path, fault):
    code, message = ENGINE_FAULTS[fault]
    command = live(*TAKES, prelude=breaking_engine(code))
    until(lambda: keyboard.send(on(36, 60)) or recorder.take(0.1).any(), "sound")
    (tmp_path / "break").touch()
    assert command.finish() == 1
    assert message in command.said
    assert "the sound is off" in command.said
    # A server that does not wait repeats the last buffer for as long as a callback is stuck.
    cycles = [audio.tobytes() for _, audio in recorder.cycles if audio.any()]
    assert cycles.count(cycles[-1]) < 40
    assert np.abs(recorder.audio()).max() < 0.5
    assert np.isfinite(soundfile.read(tmp_path / "take.wav")[0]).all()


def test_a_start_that_fails_leaves_no_files(run, recorder, keyboard, tmp_path):
    rig = "live", "--audio", "recorder", "--midi-api", "jack", "--backend", "cpu", *TAKES
    for words, message in [
        (["--midi", "harp"], "no MIDI port has 'harp' in its name; there are: Test Keys:out"),
        (["--rate", 44100], "cannot run at 44100 Hz"),
        (["--record-midi", "no/take.mid"], "no/take.mid: No such file or directory"),
    ]:
        command = run(*rig, *words)
        assert command.finish() == 1
        assert message in command.said
        assert not list(tmp_path.iterdir())


def test_a_full_disk_ends_the_take_and_not_the_playing(live, recorder, keyboard, tmp_path):
    prelude = """
import resource
from gcnsynth.live.keyboard.takes import AudioTake
write = AudioTake.write
def limited(take, audio, played):
    write(take, audio, played)
    if len(audio):
        AudioTake.write, room = write, take.paths[0].stat().st_size + 100_000
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
AudioTake.write = limited
"""
    command = live(*TAKES, prelude=prelude, terminal=True)
    command.expect("take.wav: File too large; the recording ends here")
    keyboard.send(on(60))
    recorder.wait_for_sound()
    command.expect("█")
    command.type("q")
    assert command.finish() == 1
    assert len(soundfile.read(tmp_path / "take.wav")[0]) > 0
    assert messages_in(tmp_path / "take.mid") == [on(60), off(60)]


@pytest.mark.parametrize("prelude", ["", RTMIDI_ON_JACK], ids=["jack", "rtmidi"])
def test_a_general_midi_reset_lifts_the_pedal(live, recorder, keyboard, tmp_path, prelude):
    live(*TAKES, prelude=prelude)
    keyboard.send(PEDAL_DOWN, on(36), off(36))
    recorder.wait_for_sound()
    keyboard.send(tuple(bytes.fromhex("f07e7f0901f7")))
    recorder.wait_for_silence()
    assert messages_in(tmp_path / "take.mid")[:4] == [PEDAL_DOWN, on(36), off(36), PEDAL_UP]


@pytest.mark.parametrize("prelude", ["", RTMIDI_ON_JACK], ids=["jack", "rtmidi"])
def test_system_reset_and_stopped_active_sensing_release_everything(
    live, recorder, keyboard, tmp_path, prelude
):
    command = live(*TAKES, prelude=prelude)
    for ending in 0xFF, 0xFE:
        keyboard.send(PEDAL_DOWN, on(48))
        recorder.wait_for_sound()
        keyboard.send((ending,))
        recorder.wait_for_silence()
    command.expect("has fallen silent; its keys and pedals are released")
    once = [PEDAL_DOWN, on(48), off(48), PEDAL_UP]
    assert messages_in(tmp_path / "take.mid") == [*once, HUSH, *once]


@pytest.mark.parametrize("server", [{"patient": False}], indirect=True)
def test_a_builders_worker_dies_and_the_takes_stay_readable(live, recorder, keyboard, tmp_path):
    prelude = """
import os
from gcnsynth.engine.options import Sound
from gcnsynth.live.keyboard import builder
builder.cores, build = lambda: 3, Sound.tables_for_change
Sound.tables_for_change = lambda sound: os._exit(7) if sound.preset == "felt" else build(sound)
"""
    command = live(*TAKES, "--program", "felt", prelude=prelude)
    until(lambda: keyboard.send(on(60)) or recorder.take(0.1).any(), "sound")
    keyboard.send((0xC0, 1))
    assert command.finish() == 1
    assert "the builder process has died (status 7)" in command.said
    assert messages_in(tmp_path / "take.mid")[-1] == off(60)
