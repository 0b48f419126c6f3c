"""Play one chord on three different pianos, each in its own room, into varied.wav."""

import numpy as np
import soundfile

import gcnsynth
from gcnsynth import preset
from gcnsynth.preset.variation import vary

chord = [gcnsynth.Note(key, 85, 0.0, 1.5) for key in (41, 53, 60, 65, 69)]
grand = preset.load("concert-grand")
takes = [gcnsynth.render(chord, preset=vary(grand, seed, 0.5), tail=0.5) for seed in range(3)]
soundfile.write("varied.wav", np.concatenate(takes), 48000, "PCM_24")
