"""Small instruments, short performances, and the measures that many tests share."""

import functools

import numpy as np

from gcnsynth import preset
from gcnsynth.engine.action import Action
from gcnsynth.layout import BLOCK, EVENT
from gcnsynth.midi.protocol import CONTROL_CHANGE, NOTE_OFF, NOTE_ON
from gcnsynth.model.piano import build

RATE = 48000
SMALL_KEYS = 24, 48, 60, 67, 96


@functools.cache
def small_tables(keys=SMALL_KEYS, rate=RATE):
    """The default preset with only some keys strung."""
    return build(preset.load(), rate, keys)


def on(seconds, key, velocity=80, channel=0):
    return round(seconds * RATE), NOTE_ON | channel, key, velocity


def off(seconds, key, velocity=0, channel=0):
    return round(seconds * RATE), NOTE_OFF | channel, key, velocity


def control(seconds, number, value, channel=0):
    return round(seconds * RATE), CONTROL_CHANGE | channel, number, value


def everything(seconds):
    """Strike, restrike, damping, a silent key, all three pedals, a key that bounces within a
    block, and a note that cuts "all sound off" short, on SMALL_KEYS."""
    messages = [
        on(0, 60, 1),
        on(0.002, 48, 100),
        on(0.03, 24, 120),
        control(0.08, 66, 127),
        on(0.1, 96, 90),
        off(0.15, 48),
        control(0.2, 64, 127),
        on(0.25, 67, 60),
        control(0.3, 67, 30),
        control(0.3003, 67, 100),
        on(0.3334, 96, 70),
        off(0.3337, 96),
        on(0.334, 96, 50),
        on(0.4, 24, 70),
        off(0.45, 67, 20),
        on(0.5, 48, 127),
        control(0.6, 64, 55),
        off(0.65, 24),
        off(0.66, 48),
        control(0.7, 66, 0),
        control(0.85, 64, 0),
        control(0.95, 120, 0),
        on(0.97, 60, 90),
    ]
    return [(round(frame * seconds), *rest) for frame, *rest in messages]


def events_of(tables, messages, **options):
    action = Action(tables, **options)
    action.play(sorted(messages, key=lambda message: message[0]))
    return np.frombuffer(action.take(), EVENT)


def run(engine, events, blocks, first=0, job=None):
    """An engine's audio for `blocks` blocks from `first` on, in jobs of `job` blocks."""
    job, chunks = job or engine.max_blocks, []
    for start in range(first, first + blocks, job):
        count = min(job, first + blocks - start)
        due = events[events["block"] - np.uint32(start % 2**32) < count]
        engine.submit(start, count, due.tobytes())
        chunks.append(engine.collect().copy())
    return np.concatenate(chunks)


def blocks_in(seconds):
    return round(seconds * RATE / BLOCK)


def part(audio, start, end):
    return audio[round(start * RATE) : round(end * RATE)]


def db(audio):
    """The RMS level."""
    return 10 * np.log10(np.mean(np.square(audio, dtype=float)) + 1e-300)


def error_db(audio, reference):
    assert audio.shape == reference.shape
    assert np.any(reference)
    return db(audio - reference) - db(reference)


def hz(audio):
    """The strongest frequency on the left."""
    return np.abs(np.fft.rfft(audio[:, 0] * np.hanning(len(audio)), 10 * RATE)).argmax() / 10


def treble_db(audio):
    """The most power above 4 kHz in any 10 ms. Soft low notes have none, so this finds clicks."""
    window = np.blackman(512)
    frames = np.lib.stride_tricks.sliding_window_view(audio, 512, axis=0)[::128] * window
    high = np.fft.rfft(frames)[..., np.fft.rfftfreq(512, 1 / RATE) > 4000]
    return 10 * np.log10(np.max(np.sum(np.abs(high) ** 2, axis=(1, 2))) / 512 / np.sum(window**2))
