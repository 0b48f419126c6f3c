"""The force between hammer and strings, from the engine itself."""

from collections.abc import Sequence

import numpy as np

from gcnsynth import layout
from gcnsynth.analysis.note_table import Strike
from gcnsynth.fit.render_notes import RATE, play
from gcnsynth.midi.protocol import NOTE_ON
from gcnsynth.model.modes import Real
from gcnsynth.model.piano import bare_hammers
from gcnsynth.model.strings import Strings
from gcnsynth.preset import Preset

MEZZO_FORTE = 80  # the velocity of a hammer at about 2.6 m/s

# Askenfelt and Jansson's times for a grand at mezzo forte, C1 to C8.
_GRAND_MS = 3.7, 3.0, 2.8, 2.1, 1.4, 1.1, 0.63, 0.54
_BLOW_FRAMES = 2 * layout.SLEEP_BLOCKS * layout.BLOCK
_NEWTON = 1e-4  # of full scale
_AT_ONCE = 1e6  # a floor so high that the strings are still again before the next blow
_TOUCHING = 0.005  # of the peak force


def grand_contact_ms(key: int) -> float:
    """The contact time of a real grand at mezzo forte."""
    return float(np.exp(np.interp(key, np.arange(24, 109, 12), np.log(_GRAND_MS))))


def forces(preset: Preset, strings: Strings, strikes: Sequence[Strike], backend: str) -> Real:
    """Newtons, as (strikes, frames)."""
    tables = bare_hammers(preset, RATE, strings, _NEWTON)
    blows = [(n * _BLOW_FRAMES, NOTE_ON, *strike) for n, strike in enumerate(strikes)]
    audio = play(tables, blows, len(blows) * _BLOW_FRAMES, backend, _AT_ONCE)
    return np.asarray(audio[:, 0].reshape(len(blows), -1) / _NEWTON, float)


def contact_ms(force: Real) -> Real:
    """How long the felt presses, for each row of `forces`. In the bass it may do so twice."""
    # A soft threshold, so that the time changes smoothly with the hammer.
    touching = np.clip(force / (2 * _TOUCHING * force.max(axis=-1, keepdims=True)), 0, 1)
    return np.asarray(1000 * touching.sum(axis=-1) / RATE)
