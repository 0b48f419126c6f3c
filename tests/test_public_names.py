"""The names that the manual of 0.1.0 shows, reached as it reaches them."""

import subprocess
import sys

PROGRAM = """
import gcnsynth

assert gcnsynth.midi.load([gcnsynth.Note(60, 80, 0.0, 0.1)]).notices == ()
assert isinstance(gcnsynth.preset.load("felt"), gcnsynth.Preset)

from gcnsynth import Note, Preset, Synth, preset, render
from gcnsynth.live.audio import audio_devices
from gcnsynth.live.ports import midi_inputs
from gcnsynth.midi import MAX_BYTES, MAX_CHUNKS, MAX_EVENTS, MAX_SECONDS, MAX_SET_UP_MESSAGES, load
from gcnsynth.preset.variation import vary

assert isinstance(vary(preset.load("concert-grand"), 1), Preset)
assert render([Note(60, 80, 0.0, 0.1)], tail=0, backend="cpu").any()
with Synth(backend="cpu") as piano:
    piano.send_bytes(0x90, 60, 80)
    assert piano.process(512).any()
assert callable(audio_devices) and callable(midi_inputs)
assert issubclass(gcnsynth.GcnsynthWarning, Warning)
for kind in "Backend", "Device", "Midi", "Option", "Output", "Preset":
    assert issubclass(getattr(gcnsynth, f"{kind}Error"), gcnsynth.GcnsynthError)
"""


def test_the_documented_names_work_in_a_fresh_interpreter():
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
