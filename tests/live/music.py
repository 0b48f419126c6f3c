"""Messages, files and faults for the tests of `play` and `live`."""

import mido
import numpy as np

from gcnsynth.engine.handover import Successor

PEDAL_DOWN, PEDAL_UP, HUSH = (0xB0, 64, 127), (0xB0, 64, 0), (0xB0, 120, 0)


def on(key, velocity=90, channel=0):
    return 0x90 | channel, key, velocity


def off(key, channel=0):
    return 0x80 | channel, key, 0


def write_midi(path, events, title=""):
    """`events` are pairs of seconds and a message."""
    track, tick = [mido.MetaMessage("track_name", name=title)], 0
    for seconds, message in sorted(events, key=lambda event: event[0]):
        track.append(mido.Message.from_bytes(message, round(seconds * 960) - tick))
        tick += track[-1].time
    mido.MidiFile(tracks=[mido.MidiTrack(track)], ticks_per_beat=480).save(path)
    return path


def messages_in(path):
    return [tuple(message.bytes()) for message in mido.MidiFile(path) if not message.is_meta]


def trimmed(audio):
    """Without the digital silence at both ends."""
    sounding = np.flatnonzero(audio.any(axis=1))
    return audio[sounding[0] : sounding[-1] + 1]


def locate(piece, whole, within=0):
    """The frame at which `piece` is in `whole`, or None."""
    peak = int(np.abs(piece[:, 0]).argmax())
    assert piece[peak, 0]
    for at in np.flatnonzero(np.abs(whole[:, 0] - piece[peak, 0]) <= within) - peak:
        there = whole[at : at + len(piece)]
        if there.shape == piece.shape and np.abs(there - piece).max() <= within:
            return int(at)
    return None


def find(piece, whole):
    """The frame at which `piece` is in `whole`, bit for bit."""
    at = locate(piece, whole)
    assert at is not None, "this audio is not a part of the other"
    return at


def breaking_engine(fault):
    """A prelude: once a file named "break" exists, `fault` runs on each job's `audio`."""
    return f"""
import os, time
from gcnsynth import BackendError
from gcnsynth.engine import pipeline, scheduler
real = pipeline.open_engine

def open_engine(*args, **options):
    engine = real(*args, **options)
    collect = engine.collect

    def broken():
        audio = collect()
        if os.path.exists("break"):
            {fault}
        return audio

    engine.collect = broken
    return engine

pipeline.open_engine = scheduler.open_engine = open_engine
"""


ENGINE_FAULTS = {
    "error": ("raise BackendError('the kernel has stopped answering')", "kernel has stopped"),
    "nan": ("audio[:] = 0.5; audio[-1] = float('nan')", "output is not finite"),
    "stall": ("time.sleep(1e6)", "the engine has stopped answering"),
}


def offer(synth, ticket, tables, carry):
    synth.offer(ticket, Successor(tables, carry, synth._pipeline.open_another(tables)))
