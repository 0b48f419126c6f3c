"""A take with program changes, as one performance for each piano that was played in it."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gcnsynth import preset
from gcnsynth.engine.options import Sound
from gcnsynth.errors import PresetError
from gcnsynth.midi import Performance
from gcnsynth.midi.keyboard_state import KeyboardState
from gcnsynth.midi.protocol import SILENT_VELOCITY, is_press
from gcnsynth.preset.files import load_with_files

_AFTERMATH_S = 3.0  # for which a piano that has been let go still follows the volume


@dataclass(frozen=True)
class Part:
    """What one piano plays. It is heard from `start`, in seconds."""

    sound: Sound
    performance: Performance
    start: float = 0.0


def parts(performance: Performance, sound: Sound) -> list[Part]:
    """The first has `sound` and the whole duration. As in `live`, each piano takes over the pedals
    and the volume, is heard from its first strike, and is let go after the next has taken over."""
    if not performance.programs:
        return [Part(sound, performance)]
    played = list(zip(performance.times.tolist(), performance.messages.tolist(), strict=True))
    changes = [(0.0, None), *performance.programs]
    bounds = [*performance.times.searchsorted([time for time, _ in changes]).tolist(), len(played)]
    state, found = KeyboardState(), list[Part]()
    for (time, name), first, stop in zip(changes, bounds, bounds[1:], strict=False):
        rows = [(time, message) for message in state.controls()] + played[first:stop]
        for _, message in played[first:stop]:
            state.follow(*message)
        own, strikes = KeyboardState(), []
        for time, message in rows:
            own.follow(*message)
            if is_press(message[0], message[2]) and message[2] != SILENT_VELOCITY:
                strikes.append(time)
        if found and not strikes:
            continue
        end = math.inf
        for index in range(stop, len(played)):
            time, message = played[index]
            if end == math.inf and not own.releases():
                end = time + _AFTERMATH_S
            if time > end:
                break
            if own.rings_out(*message):
                rows.append((time, message))
        part = replace(
            performance,
            times=np.array([time for time, _ in rows], np.float64),
            messages=np.array([message for _, message in rows], np.uint8).reshape(-1, 3),
            programs=(),
        )
        if found:
            part = replace(part, duration=rows[-1][0], idle_from=math.inf)
        found.append(Part(_with_preset(sound, name, part), part, strikes[0] if found else 0.0))
    return found


def readable_presets(names: Iterable[str]) -> dict[str, tuple[preset.Preset, list[Path]]]:
    """Each preset with the files that it is read from. A bad one is refused only when played."""
    found = {}
    for name in set(names):
        with suppress(PresetError):
            found[name] = load_with_files(name, None)
    return found


def _with_preset(sound: Sound, name: str | None, take: Performance) -> Sound:
    if name is None:
        return sound
    try:
        return replace(sound, preset=preset.load(name))
    except PresetError as error:
        raise PresetError(f"{take.name} was recorded with a program change to {error}") from error
