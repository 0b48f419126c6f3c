"""Writes an SFZ file and its folder of samples, whole or not at all."""

import os
import re
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from gcnsynth.engine.limiter import peak_of
from gcnsynth.engine.options import Sound
from gcnsynth.errors import OptionError, OutputError
from gcnsynth.files import atomic
from gcnsynth.files.encoding import Encoding
from gcnsynth.files.export import PEAK_DB, audio_file
from gcnsynth.model.piano import ALL_KEYS
from gcnsynth.sampling import sfz
from gcnsynth.sampling.samples import Kind, Sample, SampleRenderer, layers
from gcnsynth.system.process import cores, signals_deferred
from gcnsynth.tables import Audio

LAYERS, MOST_LAYERS = 6, 16
STEPS = len(ALL_KEYS) + 1  # of the work: the keys, and the pedal

_MOST_THREADS = 8


class Summary(NamedTuple):
    """What was written."""

    folder: Path
    samples: int
    size: int  # bytes


def write(
    path: Path,
    sound: Sound,
    encoding: Encoding,
    *,
    layer_count: int = LAYERS,
    overwrite: bool = False,
    advance: Callable[[float], None] = lambda steps: None,
) -> Summary:
    """Sample an instrument into `path` and a folder beside it. Missing folders are made."""
    if path.suffix.lower() != ".sfz":
        raise OptionError(f"{path}: the library's name must end in .sfz")
    if not 1 <= layer_count <= MOST_LAYERS:
        raise OptionError(f"--layers must be from 1 to {MOST_LAYERS}, not {layer_count}")
    encoding.check_rate(sound.rate)
    folder, chosen = path.with_name(_folder_name(path)), layers(layer_count)

    def place(sample: Sample) -> Path:
        return folder / f"{sample.name}.{encoding.type}"

    every = (Sample(*some, layer) for layer in chosen for some in _kinds_and_keys())
    outputs = [path, *sorted({place(sample) for sample in every})]
    parts: dict[Path, Path] = {}

    def check() -> None:
        for output in outputs:
            atomic.refuse_inputs(output, sound.files)
            if atomic.is_device(output):
                raise OutputError(f"{output}: this is a device or a pipe, not a file")
            if os.path.lexists(output) and not overwrite:
                raise OutputError(f"{output} exists: add --overwrite to replace it")

    def store(sample: Sample, audio: Audio) -> sfz.Region:
        # Each sample fills its 16 bits, and the SFZ file turns it down again.
        scale, output = peak_of(audio) / 10 ** (PEAK_DB / 20), place(sample)
        with (
            atomic.staging(output) as (parts[output], file),
            audio_file(file, encoding, sound.rate, "", len(audio)) as add,
        ):
            add(audio / scale)
        return sfz.Region(sample, output.name, scale)

    def record(key: int | None) -> list[sfz.Region]:
        samples = renderer.pedal() if key is None else renderer.key(key)
        return [store(sample, audio) for sample, audio in samples if len(audio)]

    def put_in_place() -> None:
        check()
        stack.enter_context(signals_deferred())
        # Should the power fail now, no SFZ file is left to name a mixture of old and new samples.
        with atomic.explained(path):
            atomic.target_of(path).unlink(missing_ok=True)
        for output, part in parts.items():
            with atomic.explained(output):
                atomic.put_in_place(part, output)

    def remove_parts() -> None:
        for part in parts.values():
            part.unlink(missing_ok=True)

    check()
    renderer, regions = SampleRenderer(sound, chosen), []
    with ExitStack() as stack:
        stack.enter_context(_made(folder))
        stack.callback(remove_parts)
        atomic.sweep(map(atomic.target_of, outputs))
        with atomic.replacing_all([path], put_in_place) as (file,):
            pool = ThreadPoolExecutor(min(_MOST_THREADS, cores()))
            try:
                for some in pool.map(record, [*ALL_KEYS, None]):
                    regions += some
                    advance(1)
            finally:
                with signals_deferred():
                    pool.shutdown(cancel_futures=True)
            title = sound.instrument.description or path.stem
            file.write(sfz.text(title, folder.name, regions).encode(errors="replace"))
            size = sum(part.stat().st_size for part in parts.values())
    return Summary(folder, len(regions), size)


def _kinds_and_keys() -> Iterator[tuple[Kind, int | None]]:
    for kind in Kind:
        keys = [None] if kind in (Kind.PEDAL_DOWN, Kind.PEDAL_UP) else ALL_KEYS
        yield from ((kind, key) for key in keys)


def _folder_name(path: Path) -> str:
    """SFZ has no quoting and names no encoding, so the name keeps to plain characters."""
    plain = re.sub(r"[^\w.-]+", "-", path.stem, flags=re.ASCII)
    if plain != path.stem:  # two libraries must not come to share a folder
        plain = f"{plain.strip('-')}-{zlib.crc32(os.fsencode(path.stem)):08x}".lstrip("-")
    return f"{plain}-samples"


@contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Make a folder and its parents, and take them away again if the block raises."""
    missing = [each for each in (folder, *folder.parents) if not os.path.lexists(each)]
    try:
        with atomic.explained(folder):
            folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for each in missing:
            with suppress(OSError):
                each.rmdir()
        raise
