"""How near a fit to music comes on music that it never heard, and how long it takes.

    OPENBLAS_NUM_THREADS=1 python benchmarks/fit_music.py PERFORMANCES [ROW ...] [--keep FOLDER]

PERFORMANCES holds upright-fit/, upright-test/ and grand/, each with recordings beside their MIDI.
Each row runs the command, and then renders the test MIDI plainly with the preset that it wrote.
"""

import argparse
import contextlib
import io
import tempfile
import time
from pathlib import Path

import mido
import numpy as np
import soundfile
from scipy import signal

import gcnsynth
from gcnsynth import preset
from gcnsynth.analysis import music
from gcnsynth.cli.main import main as command
from gcnsynth.fit.music import pairs
from gcnsynth.fit.render_notes import NoteRenderer

RATE = 48000
KEYS, VELOCITIES = range(21, 109, 3), (20, 70, 120)
PEDALLED = Path(__file__).parents[1] / "demos" / "moonlight.mid"


def upright(performances, folder):
    """Five minutes of five pieces, tested on five others."""
    tests = [(*pair, 0) for pair in pairs.find(performances / "upright-test", None)[0]]
    return [performances / "upright-fit"], tests


def grand(performances, folder):
    """The first half of a piece, tested on the second."""
    return halves(*pairs.find(performances / "grand", None)[0][0], folder)


def phone(performances, folder):
    """The same as a mono MP3 at 16 kHz with noise 25 dB down, and as a transcriber might give
    its MIDI: 7 s late, 1 % slow, and off by 20 ms and 8 in velocity from note to note."""
    (audio, midi), tests = grand(performances, folder)
    generator, (samples, rate) = np.random.default_rng(0), soundfile.read(audio)
    mono = signal.resample_poly(samples[:, 0], 16000, rate)
    mono += generator.normal(0, mono.std() * 10 ** (-25 / 20), len(mono))
    soundfile.write(folder / "phone.mp3", mono, 16000)
    return [folder / "phone.mp3", transcribed(midi, folder / "phone.mid", generator)], tests


def pedal(performances, folder):
    """A minute of the `upright` preset under the pedal, with its MIDI, tested on the next."""
    audio = gcnsynth.render(PEDALLED, preset="upright", duration=120, tail=0)
    soundfile.write(folder / "whole.flac", audio, RATE)
    return halves(folder / "whole.flac", PEDALLED, folder)


def no_pedal(performances, folder):
    """The same, with the pedal taken out of the MIDI that the fit gets."""
    (audio, midi), tests = pedal(performances, folder)
    return [audio, transcribed(midi, folder / "bare.mid")], tests


def halves(audio, midi, folder):
    samples, rate = soundfile.read(audio)
    soundfile.write(folder / "half.flac", samples[: len(samples) // 2], rate)
    return [folder / "half.flac", midi], [(audio, midi, len(samples) // 2 / rate)]


def transcribed(source, path, generator=None):
    """Only the notes. With a generator, they also have a transcriber's errors."""
    events, now, late = [], 0.0, {}
    for message in mido.MidiFile(source):
        now += message.time
        if message.type not in ("note_on", "note_off"):
            continue
        if generator and message.type == "note_on" and message.velocity:
            late[message.note] = generator.uniform(-0.02, 0.02)
            velocity = np.clip(message.velocity + generator.normal(0, 8), 2, 127)
            message = message.copy(velocity=round(velocity))
        events.append((7 + 1.01 * now + late.get(message.note, 0) if generator else now, message))
    events.sort(key=lambda event: event[0])
    ticks = np.diff([0, *(round(960 * seconds) for seconds, _ in events)]).tolist()
    track = [message.copy(time=tick) for (_, message), tick in zip(events, ticks, strict=True)]
    mido.MidiFile(tracks=[mido.MidiTrack(track)]).save(path)
    return path


def distance(instrument, audio, midi, start_s):
    real = music.Recording(music.unit(music.load(audio)[:, round(start_s * music.RATE) :]))
    span = {"start": start_s, "duration": real.audio.shape[1] / music.RATE, "tail": 1}
    ours = music.prepare(gcnsynth.render(midi, preset=instrument, **span), RATE)
    return real.distance(real.align(ours))


def levels_db(instrument):
    """The first half second of single notes, as (keys, velocities)."""
    piano = NoteRenderer(preset.load(instrument), KEYS)
    powers = [[np.mean(piano.note((k, v), 0.5) ** 2) for v in VELOCITIES] for k in KEYS]
    return 10 * np.log10(powers)


ROWS = {row.__name__: row for row in (upright, grand, phone, pedal, no_pedal)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("performances", type=Path)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--keep", type=Path, help="a folder for the presets and plots")
    args = parser.parse_args()
    usual = levels_db(preset.DEFAULT)
    for name in args.rows or ROWS:
        with tempfile.TemporaryDirectory() as scratch:
            sources, tests = ROWS[name](args.performances, Path(scratch))
            output = (args.keep or Path(scratch)) / f"{name}.toml"
            words = [
                "fit",
                *sources,
                "-o",
                output,
                "--overwrite",
                "--plot",
                output.with_suffix(".png"),
            ]
            started = time.process_time()
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                if command(list(map(str, words))):
                    raise SystemExit(1)
            seconds = time.process_time() - started
            before, after = (
                np.mean([distance(each, *test) for test in tests])
                for each in (preset.DEFAULT, output)
            )
            louder = levels_db(output) - usual
        print(f"{name}: {before:.2f} dB before, {after:.2f} after; {seconds:.0f} s of CPU")
        print(f"  it printed: {printed.getvalue().strip()}")
        print(
            f"  single notes against the default's: {louder.min():+.0f} to {louder.max():+.0f} dB"
        )


if __name__ == "__main__":
    main()
