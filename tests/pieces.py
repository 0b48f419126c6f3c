"""Short MIDI files, and ways to run the command on them."""

import io
import json
import subprocess
import sys
from pathlib import Path

import mido
import soundfile

import gcnsynth

RATE = 48000
COMMAND = [sys.executable, "-m", "gcnsynth", "render"]
_TICKS_PER_S = 9600


def note(key, start, end=None, velocity=80, release=0, channel=0):
    on = start, [0x90 | channel, key, velocity]
    return [on] if end is None else [on, (end, [0x80 | channel, key, release])]


def pedal(start, end=None, number=64, value=127, channel=0):
    down = start, [0xB0 | channel, number, value]
    return [down] if end is None else [down, (end, [0xB0 | channel, number, 0])]


def piece(*parts, end=0, title=None):
    """The bytes of a file with these notes and pedals, which lasts until `end` at least."""
    track, now = mido.MidiTrack([mido.MetaMessage("track_name", name=title)] if title else []), 0
    for seconds, data in sorted((event for part in parts for event in part), key=lambda e: e[0]):
        tick = round(seconds * _TICKS_PER_S)
        track.append(mido.Message.from_bytes(data, time=tick - now))
        now = tick
    track.append(mido.MetaMessage("end_of_track", time=max(round(end * _TICKS_PER_S) - now, 0)))
    data = io.BytesIO()
    mido.MidiFile(ticks_per_beat=_TICKS_PER_S // 2, tracks=[track]).save(file=data)
    return data.getvalue()


def storm(seconds):
    """Every key at velocity 120, every second, with the pedal down."""
    keys = range(21, 109)
    return piece(pedal(0), *(note(k, t, t + 0.5, 120) for t in range(seconds) for k in keys))


TUNE = piece(note(60, 0, 0.5), note(64, 0.5, 1), note(67, 1, 1.5))
BLIP = piece(note(72, 0, 0.1))
ENDLESS = piece(*(note(40 + n % 40, 2 * n, 2 * n + 2) for n in range(5000)))


def render(source, **options):
    return gcnsynth.render(source, backend="cpu", **options)


def read(path):
    return soundfile.read(path, dtype="float32", always_2d=True)[0]


def make(files):
    for name, data in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(data)


def names_in(folder):
    return sorted(
        path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()
    )


def manifest(folder):
    """The entries by output, from a manifest that has been tidied."""
    entries = [json.loads(line) for line in (folder / "manifest.jsonl").read_text().splitlines()]
    by_output = {entry["output"]: entry for entry in entries}
    assert len(by_output) == len(entries)
    return by_output


def start(*words, **options):
    """The command in a process of its own."""
    words = [*COMMAND, *map(str, words), "--backend", "cpu"]
    return subprocess.Popen(words, **{"stderr": subprocess.PIPE} | options)


def writing_in(folder):
    """Whether a hidden file there has audio in it."""
    try:
        return any(path.stat().st_size > 100_000 for path in folder.glob(".*.part"))
    except FileNotFoundError:
        return False
