"""`gcnsynth devices`, and machines that lack things."""

import re

import pytest
from live.rig import Command, Keyboard, environment

from gcnsynth.live import matching
from gcnsynth.live.keyboard.midi_process import MidiRequest
from gcnsynth.system import advice

NO_LIBRARIES = """
import ctypes.util, sys
ctypes.util.find_library = lambda name: None
sys.modules["supriya_midi"] = sys.modules["_sounddevice_data"] = None
"""
NO_DRIVER = """
import pyopencl
def refuse():
    raise pyopencl.LogicError("clGetPlatformIDs failed: PLATFORM_NOT_FOUND_KHR")
pyopencl.get_platforms = refuse
from gcnsynth.backends.opencl import intel
intel.platforms = list
"""
NO_CARD = """
import sys, types
sys.modules["sounddevice"] = types.SimpleNamespace(query_hostapis=tuple, query_devices=tuple)
"""


def test_it_lists_every_kind(run, server, recorder):
    Keyboard(server, "Keys\x1b[31m")
    command = run("devices")
    assert command.finish() == 0
    for line in "  cpu: ", "  recorder (JACK), 2 channels, 48000 Hz\n", "  Keys[31m:out\n":
        assert line in command.said
    assert "ALSA lib" not in command.said
    assert not re.search(r"jack \(ALSA\).*default", command.said)  # JACK itself is the better way


def test_it_names_the_fixes_on_a_bare_machine():
    with Command(environment("absent"), "devices", prelude=NO_DRIVER + NO_LIBRARIES) as command:
        assert command.finish() == 0
    for fix in (
        advice.cpu_driver(),
        advice.gpu_driver(),
        "PortAudio cannot be loaded",
        advice.jack(),
    ):
        assert fix in command.said


@pytest.mark.parametrize("prelude", [NO_LIBRARIES, NO_CARD], ids=["no PortAudio", "no card"])
def test_without_a_sound_device_the_status_is_3(prelude, tmp_path):
    env, options = environment("absent"), {"prelude": prelude, "cwd": tmp_path}
    with (
        Command(env, "play", "moonlight.mid", **options) as play,
        Command(env, "live", "--midi-api", "jack", **options) as live,
    ):
        assert play.finish() == live.finish() == 3
    assert "there is no sound device" in play.said
    assert "there is no sound device" in live.said
    assert "gcnsynth render moonlight.mid -o" in play.said


def test_a_whole_name_beats_a_part():
    names = ["Piano 2", "Piano", "Organ"]
    assert matching("IAN", names) == ["Piano 2", "Piano"]
    assert matching("piano", names) == ["Piano"]


def test_a_loop_back_is_opened_only_by_name():
    names = ["Midi Through:Midi Through Port-0 14:0", "Digital Piano:MIDI 1 24:0"]
    assert MidiRequest().choose(names) == names[1:]
    assert MidiRequest("through").choose(names) == names[:1]
    assert MidiRequest(virtual=True).choose(names) == []


CLOSED_OUTPUT = """
import os
from gcnsynth.live.audio import AudioRequest
from gcnsynth.live.output import Output
from gcnsynth.live.status import Meters
import jack
client = jack.Client("observer", no_start_server=True)
with Output(AudioRequest("recorder"), Meters(), live=True):
    assert client.get_uuid_for_client_name("gcnsynth-audio")
try:
    client.get_uuid_for_client_name("gcnsynth-audio")
except jack.JackError:
    print("it has left", flush=True)
client.close()
os._exit(0)
"""


def test_a_closed_output_leaves_the_server_without_an_exit_handler(run, recorder):
    """This rests on sounddevice's private `_terminate`."""
    command = run(prelude=CLOSED_OUTPUT)
    assert command.finish() == 0, command.said
    assert "it has left" in command.said
