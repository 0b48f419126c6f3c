"""Turn a list of notes into arpeggio.wav."""

import soundfile

import gcnsynth

KEYS = [36, 43, 48, 52, 55, 60, 64, 67, 72, 76, 79, 84]

notes = [
    gcnsynth.Note(key, velocity=50 + 4 * index, start=0.12 * index, end=3.0)
    for index, key in enumerate(KEYS)
]
soundfile.write("arpeggio.wav", gcnsynth.render(notes), 48000, "PCM_24")
