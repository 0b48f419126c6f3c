"""The ring, the takes, the reader and the panel, each by itself."""

import wave
from unittest.mock import Mock

import mido
import numpy as np
import pytest
import soundfile
from live.music import PEDAL_DOWN, PEDAL_UP, messages_in, off, on

from gcnsynth import OptionError
from gcnsynth.live.keyboard import takes
from gcnsynth.live.keyboard.midi_process import Keyboards, MidiRequest, RingWriter
from gcnsynth.live.playback.processes import PlayerState, RingReader
from gcnsynth.live.status import Meters, Status
from gcnsynth.realtime.ring import Ring
from gcnsynth.terminal.panel import picture

NO_MESSAGES = np.empty((0, 4), np.int64)


def noise(frames):
    return np.random.default_rng(0).uniform(-0.99, 0.99, (frames, 2)).astype(np.float32)


def test_a_full_ring_loses_no_message():
    ring, read = Ring(7, 4, np.int64), []
    writer = RingWriter(ring)
    for key in range(100):
        writer.post(key, off(key))
    while len(ring):
        read += ring.read(5).tolist()
        writer.flush()
    assert read == [[key * 10**9, *off(key)] for key in range(100)]


def test_the_reader_reports_a_dry_ring_once_and_loses_nothing():
    ring, audio = Ring(2000, 2, np.float32), noise(1900)
    transport = PlayerState(wanted=1, loaded=1)
    reader = RingReader(ring, transport, 48000)

    def pull(count):
        out = np.zeros((count, 300, 2), np.float32)
        return [reader.fill(buffer, 0) for buffer in out], out.reshape(-1, 2)

    ring.write(audio[:500])
    assert not pull(1)[1].any()  # it waits for its head start
    ring.write(audio[500:1000])
    punctual, first = pull(6)
    assert punctual == [True, True, True, False, True, True]
    ring.write(audio[1000:])
    transport.complete = 1
    punctual, rest = pull(4)
    assert all(punctual)
    assert np.array_equal(np.concatenate([first[:1000], rest[:900]]), audio)


def test_takes_are_whole_files_before_they_are_closed(tmp_path):
    wav, mid = takes.AudioTake(tmp_path / "a.wav"), takes.MidiTake(tmp_path / "a.mid")
    audio, played = noise(48000), np.array([[12000, *PEDAL_DOWN], [24000, 0xC1, 5, 0]])
    for take in wav, mid:
        take.start(48000)
        take.write(audio[:100], NO_MESSAGES)
        take.write(audio[100:], played)
    np.testing.assert_allclose(soundfile.read(tmp_path / "a.wav")[0], audio, rtol=0, atol=2**-24)
    with wave.open(str(tmp_path / "a.wav")) as file:  # unlike libsndfile, it trusts the header
        assert file.getparams()[:4] == (2, 3, 48000, len(audio))
    assert messages_in(tmp_path / "a.mid") == [PEDAL_DOWN, (0xC1, 5)]
    assert [message.time for message in mido.MidiFile(tmp_path / "a.mid")] == [0, 0.25, 0.25, 0.5]
    for take in wav, mid:
        take.close()
    assert messages_in(tmp_path / "a.mid")[-1] == PEDAL_UP


def test_a_full_wav_goes_on_in_the_next_file(tmp_path, monkeypatch):
    monkeypatch.setattr(takes, "WAV_FRAMES", 250)
    take, audio = takes.AudioTake(tmp_path / "a.wav"), noise(500)
    take.start(48000)
    for chunk in np.split(audio, 5):
        take.write(chunk, NO_MESSAGES)
    take.close()
    assert [path.name for path in take.paths] == ["a.wav", "a-2.wav", "a-3.wav"]
    whole = np.concatenate([soundfile.read(path)[0] for path in take.paths])
    np.testing.assert_allclose(whole, audio, rtol=0, atol=2**-24)


def test_a_take_refuses_a_name_that_promises_another_format(tmp_path):
    with pytest.raises(OptionError, match=r"must end in \.wav"):
        takes.AudioTake(tmp_path / "a.flac")


@pytest.mark.parametrize(("width", "columns"), [(100, [1, 39, 87]), (60, [0, 23, 51])])
def test_the_panel_shows_keys_and_pedals(width, columns):
    status = Status(Meters(dropouts=2, load=0.25, latency_s=0.004), backend="cpu")
    for message in on(22), on(60), on(108), on(70, channel=1), (0xB1, 123, 0), (0xB5, 64, 64):
        status.keyboard.follow(*message)
    _, blacks, whites, pedals, _, figures, _ = picture(status, "hint", width).plain.split("\n")
    assert [at for row in (blacks, whites) for at, c in enumerate(row) if c == "█"] == columns
    assert pedals == "soft ──────  sostenuto ──────  sustain ━━━───"
    assert figures == "cpu, load 25%, latency 4.0 ms, dropouts 2"


def test_only_whole_piano_messages_pass_from_a_port_to_the_ring():
    ring, system = Ring(16, 4, np.int64), Mock()
    Keyboards(system, MidiRequest(virtual=True), RingWriter(ring), print)
    _, receive = system.open.call_args.args
    malformed = [], [0x90, 60], [0x90, 60, 80, 0], [0x90, 200, 1], [0xC0], [60, 80], [0xFF, 0x2F, 0]
    unwanted = [0xF8], [0xFE], [0xE0, 0, 64], [0xF0, 1, 0xF7], [0xF4]
    for message in *malformed, *unwanted, [0x93, 60, 80], [0xC1, 5], [0xFF]:
        receive(2.0, bytes(message))
    wanted = [0x93, 60, 80], [0xC1, 5, 0], [0xFF, 0, 0]
    assert ring.read().tolist() == [[2 * 10**9, *message] for message in wanted]
