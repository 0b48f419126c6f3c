"""Short takes on a few keys of any preset, and what can be heard in them."""

import functools

import numpy as np
from playing import RATE, db, part
from scipy import signal

from gcnsynth import preset
from gcnsynth.analysis.partials import fit_string, nominal_hz, span_s
from gcnsynth.analysis.spectra import decibels, spectrum
from gcnsynth.engine.table_cache import without_room
from gcnsynth.fit.render_notes import play
from gcnsynth.model.piano import build

GRAND = preset.load()

tables_of = functools.cache(build)


def changed(**sections):
    """The default preset with settings like room={"decay_s": 2}."""
    return preset.load(GRAND, sections)


def take(messages, seconds, keys=None, piano=GRAND, dry=True, rate=RATE):
    """The audio of the messages. The keys that they press are strung, unless `keys` names them."""
    keys = keys or {key for _, status, key, _ in messages if status & 0xF0 == 0x90}
    tables = tables_of(piano, rate, tuple(sorted(keys)))
    messages = sorted(((f * rate // RATE, *rest) for f, *rest in messages), key=lambda m: m[0])
    audio = play(without_room(tables) if dry else tables, messages, round(seconds * rate), "cpu")
    return audio.astype(float)


def level(audio, start, end):
    return db(part(audio, start, end))


def band(audio, low, high=None):
    """What lies between two frequencies, or above one."""
    edges, kind = ([low, high], "bandpass") if high else (low, "highpass")
    return signal.sosfilt(signal.butter(6, edges, kind, fs=RATE, output="sos"), audio, axis=0)


def lines(audio, start, end):
    """Frequencies, and the level at each."""
    hz, power = spectrum(audio.T, RATE, start, end - start)
    return hz, decibels(power)


def peak(hz, levels, near, within):
    return levels[np.abs(hz - near) <= within].max()


def string_of(audio, key):
    """A note's first partial in Hz, its inharmonicity, and its partials' frequencies."""
    return fit_string(audio.T, RATE, nominal_hz(key), span_s(key))
