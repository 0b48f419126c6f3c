"""What is particular to Windows and macOS, against stand-ins for PortAudio and RtMidi."""

import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from live.music import off, on
from supriya_midi import RtMidiAPI

from gcnsynth.errors import DeviceError
from gcnsynth.live import audio
from gcnsynth.live.calibration import Calibration
from gcnsynth.live.keyboard.midi_process import Keyboards, MidiRequest, RingWriter
from gcnsynth.live.output import Output
from gcnsynth.live.ports import MidiSystem, rtmidi
from gcnsynth.live.status import Meters
from gcnsynth.realtime.ring import Ring

# Each host API's low and high latency, in PortAudio's order.
WINDOWS = {
    "MME": (0.09, 0.18),
    "Windows DirectSound": (0.12, 0.24),
    "Windows WASAPI": (0.003, 0.01),
}


@pytest.fixture
def opened(monkeypatch):
    """Gives what PortAudio is asked for on a Windows machine with speakers and headphones."""
    cards = enumerate(itertools.product(enumerate(WINDOWS.values()), ("Phones", "Speakers")))
    devices = [
        {
            "index": index,
            "name": name,
            "hostapi": api,
            "max_output_channels": 2,
            "default_samplerate": 48000.0,
            "default_low_output_latency": low,
            "default_high_output_latency": high,
        }
        for index, ((api, (low, high)), name) in cards
    ]
    apis = [{"name": name, "default_output_device": 2 * i + 1} for i, name in enumerate(WINDOWS)]
    library = SimpleNamespace(
        query_hostapis=lambda: apis,
        query_devices=lambda index=None: devices if index is None else devices[index],
        default=SimpleNamespace(device={"output": 1}),
        OutputStream=SimpleNamespace,
        WasapiSettings=dict,
    )
    monkeypatch.setitem(sys.modules, "sounddevice", library)

    def open_output(*request, live=True):
        output = Output(audio.AudioRequest(*request), Meters(), live=live)
        return output.device.name, output._stream

    return open_output


def test_windows_plays_through_wasapi_unless_another_is_named(opened):
    assert opened()[0] == opened(live=False)[0] == "Speakers (Windows WASAPI)"
    assert opened("phones")[0] == "Phones (Windows WASAPI)"
    assert opened("mme")[0] == "Speakers (MME)"
    assert opened(None, 44100)[1].extra_settings == {"auto_convert": True}
    assert opened("mme", 44100)[1].extra_settings is None


@pytest.mark.parametrize(("api", "least_s"), [("mme", 0.09), ("direct", 0.12), ("wasapi", 0.01)])
def test_a_longer_buffer_is_never_queued_less(opened, api, least_s):
    queued = {frames: opened(api, None, frames)[1].latency for frames in (16, 64, 256, 257, 8192)}
    assert np.diff([least_s, *queued.values()]).min() > 0
    assert opened(api)[1].latency == queued[256]


def test_the_usual_period_lasts_as_long_at_a_high_rate(opened):
    assert [opened(None, rate)[1].blocksize for rate in (8000, 44100, 192000)] == [256, 256, 1024]


class Plugged:
    """A keyboard, with the clients that have it open."""

    def __init__(self, name):
        self.name, self.clients = name, []

    def send(self, message):
        for client in self.clients:
            client.callback(message, 0.0, None)


@pytest.fixture
def plugged(monkeypatch):
    """The keyboards in the system's order. As in RtMidi, an open port stays with its keyboard."""
    there = []

    class MidiIn:
        def __init__(self, api, _name):
            self.get_current_api, self._open = lambda: api, None
            self.get_port_count = there.__len__
            self.ignore_types = self.cancel_callback = self.delete = lambda **_: None

        def get_port_name(self, number):
            return there[number].name + f" {number}" * (
                self.get_current_api() == RtMidiAPI.WINDOWS_MM
            )

        def set_callback(self, callback):
            self.callback = callback

        def open_port(self, number, _name):
            self._open = there[number]
            self._open.clients.append(self)

        def close_port(self):
            if self._open:
                self._open.clients.remove(self)

    monkeypatch.setattr(rtmidi, "MidiIn", MidiIn)
    rtmidi.hang_up()
    yield there
    rtmidi.hang_up()


def listen(api, **request):
    """The keyboards, what gives the messages since its last call, and what has been said."""
    ring, said = Ring(64, 4, np.int64), []
    system = MidiSystem("native", "rtmidi", api, "")
    keyboards = Keyboards(system, MidiRequest(**request), RingWriter(ring), said.append)
    return keyboards, lambda: [tuple(row) for row in ring.read()[:, 1:].tolist()], said


@pytest.mark.parametrize("leaving", range(3))
def test_keyboards_of_one_name_all_play_as_they_come_and_go(plugged, leaving):
    keyboards, heard, said = listen("MACOSX_CORE", calibrations={"Piano": Calibration()})

    def check_each_is_heard_once():
        for key, keyboard in enumerate(plugged, 60):
            keyboard.send(on(key))
            keyboard.send(off(key))
            assert heard() == [on(key), off(key)]

    for _ in range(3):
        plugged.insert(0, Plugged("Piano"))
        listening = keyboards.poll()
        check_each_is_heard_once()
    assert listening.ports == tuple(f"Piano [{n}/3] (native, calibrated)" for n in (1, 2, 3))
    assert not said

    plugged.pop(leaving).send(on(40))
    keyboards.poll()
    assert heard() == [on(40), off(40)]
    assert "is unplugged" in said[0]
    check_each_is_heard_once()


def test_on_windows_a_keyboard_keeps_its_name_and_keys_when_another_leaves(plugged):
    plugged += Plugged("Pedals"), Plugged("Piano 1")
    keyboards, heard, said = listen("WINDOWS_MM")
    assert keyboards.poll().keyboards == ("Pedals", "Piano 1")
    plugged[1].send(on(60))
    del plugged[0]
    assert keyboards.poll().keyboards == ("Piano 1",)
    assert heard() == [on(60)]
    assert said == ["Pedals is unplugged; its keys and pedals are released"]


def test_on_windows_a_virtual_port_is_refused_with_the_way_round(plugged):
    with pytest.raises(DeviceError, match=r"loop-back driver.*--midi-api jack"):
        listen("WINDOWS_MM", virtual=True)
