"""What `gcnsynth render` does, as Python calls: audio as an array, and labels as plain data."""

import json
import os
import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from gcnsynth import midi
from gcnsynth.backends.forks import refuse_forked_child
from gcnsynth.batch.variation import varied_for_file
from gcnsynth.engine.limiter import peak_of
from gcnsynth.engine.options import Sound, SoundOptions, check_keywords, names_a_tuning
from gcnsynth.engine.render import to_array
from gcnsynth.engine.span import Span
from gcnsynth.errors import GcnsynthWarning
from gcnsynth.files import atomic
from gcnsynth.files import labels as label_files
from gcnsynth.files.encoding import Encoding
from gcnsynth.files.export import FileSpec, normalizing_gain
from gcnsynth.preset.variation import strength_of
from gcnsynth.tables import Audio, Tables


class Options(SoundOptions, total=False):
    """The keyword arguments of `render` and `labels`."""

    start: float
    duration: float | None
    tail: float | None
    speed: float
    transpose: int
    channels: Collection[int] | None
    tracks: Collection[int] | None
    mono: bool
    normalize: bool
    vary: bool | float


def render(source: midi.Source, **options: Unpack[Options]) -> Audio:
    """Play anything that `midi.load` reads, to the samples that the command would write.

    Returns float32 of shape (frames, 2), or with `mono` of shape (frames,). The options are:

    - `start`, `duration`, `tail`: seconds. Without a tail, the audio ends when the sound has died.
    - `speed`, `transpose`, `channels`, `tracks`: those of `midi.load`.
    - `preset`, `settings`, `seed`, `mics`, `rate`, `dry`, `gain`, `backend`: those of `Synth`.
    - `mono`, `normalize`: the mean of left and right; a peak of -1 dBFS.
    - `vary`: a piano and a room drawn by `seed` and the file's name. It is a strength from 0 to 1,
      and `True` is 1.

    Prints nothing, and any thread may call it. Damage in the file gives a `GcnsynthWarning`, and
    what cannot be played raises a `GcnsynthError`.
    """
    refuse_forked_child()
    performance, spec, tables = _prepared("render", source, options)
    audio = to_array(spec.score(performance, tables), performance.name, mono=spec.encoding.mono)
    if spec.encoding.normalize:
        audio *= normalizing_gain(peak_of(audio))
    return audio[:, 0] if spec.encoding.mono else audio


def labels(source: midi.Source, **options: Unpack[Options]) -> dict[str, Any]:
    """The notes and pedals that `render` sounds with these options, as `--labels` writes them.

    It computes no audio, and needs no OpenCL.
    """
    heard = label_files.labels_of(*_prepared("labels", source, options))
    return dict(json.loads(label_files.to_json(heard)))


def save_labels(labels: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write what `labels` returned, or a labels file held, as JSON or MIDI by the path's suffix."""
    data = label_files.encoded(label_files.from_document(labels), Path(path))
    with atomic.replacing(Path(path)) as file:
        file.write(data)


def _prepared(
    call: str, source: midi.Source, options: Options
) -> tuple[midi.Performance, FileSpec, Tables]:
    check_keywords(call, options, Options.__annotations__)

    def among(*names: str) -> dict[str, Any]:
        return {name: value for name, value in options.items() if name in names}

    sound = Sound(**among(*SoundOptions.__annotations__))
    span = Span(**among("start", "duration", "tail"))
    spec = FileSpec(sound, span, Encoding(**among("mono", "normalize")))
    strength = strength_of(options.get("vary", False))
    music = among("channels", "tracks", "speed", "transpose")
    performance = midi.load(source, **music, retune=not names_a_tuning(sound.settings))
    for line in performance.warnings:
        warnings.warn(f"{performance.name}: {line}", GcnsynthWarning, stacklevel=3)
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
    else:  # Music that has no file behind it is varied as standard input is.
        name = "-" if performance.name.startswith("<") else performance.name
    spec = replace(spec, sound=varied_for_file(sound, name, strength))
    return performance, spec, spec.sound.retuned(performance.tuning).tables()
