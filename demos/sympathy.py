"""Play a `Synth` message by message, into sympathy.wav.

A short bass note is played twice. The second time a chord is held down silently, and its strings
go on ringing after the bass has been damped.
"""

import numpy as np
import soundfile
from mido import Message

import gcnsynth

BASS, CHORD = 36, (48, 55, 60, 64)
SILENTLY = 1  # this velocity lifts the damper and strikes nothing

with gcnsynth.Synth(dry=True) as piano:
    takes = []
    for held in (), CHORD:
        for key in held:
            piano.send(Message("note_on", note=key, velocity=SILENTLY))
        piano.send(Message("note_on", note=BASS, velocity=115))
        piano.send(Message("note_off", note=BASS), offset=piano.rate // 4)
        takes.append(piano.process(3 * piano.rate))
soundfile.write("sympathy.wav", np.concatenate(takes), piano.rate, "PCM_24")
