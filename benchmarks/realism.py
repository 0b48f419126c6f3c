"""Compare a preset with recordings of real pianos, and print each figure beside its target.

python benchmarks/realism.py FOLDER [--notes FOLDER] [--transkun COMMAND] [--rows NAME ...]

FOLDER holds recordings at any depth, each beside a MIDI file of the same name. A subfolder is one
piano, as far as the first hyphen of its name: upright-fit and upright-test are the same. Pianos
weigh equally in the octave levels. The other rows on music use only the stereo recordings.
"""

import argparse
import functools
import io
import shlex
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

import gcnsynth
from gcnsynth import midi, preset
from gcnsynth.analysis import between_partials, music, note_table
from gcnsynth.analysis.played_notes import PlayedNotes
from gcnsynth.analysis.score import compare
from gcnsynth.analysis.spectra import decibels, unevenness
from gcnsynth.cli import options
from gcnsynth.engine.options import Sound
from gcnsynth.fit.notes import sources
from gcnsynth.fit.render_notes import RATE, NoteRenderer, measured
from gcnsynth.model.piano import ALL_KEYS

SUFFIXES = ".wav", ".flac", ".ogg", ".mp3"
PIANO, FORTISSIMO = 45, 120
TREBLE_VELOCITIES = 70, 95, 120
SEEDS = range(6)
VORBIS_LEVEL = 0.7  # quality 3, which gives about the reference's 100 kbit/s
TRANSKUN_RATE = 44100
EXCERPTS, EXCERPT_S = 4, 16  # Transkun hears 16 s at a time
REGISTERS = {"under 48": (21, 47), "48 to 59": (48, 59), "60 to 71": (60, 71), "72 up": (72, 108)}
PLOT_S = 10


class Piece:
    """A recording and our rendering of its MIDI. Each part is worked out once, when first used."""

    def __init__(self, path, instrument, seconds):
        self.path, self.instrument, self.seconds = path, instrument, seconds
        self.piano = path.parent.name.partition("-")[0]
        self.stereo = soundfile.info(path).channels == 2
        self.notes = PlayedNotes(midi.load(path.with_suffix(".mid")))

    @functools.cached_property
    def real(self):
        return music.Recording(music.load(self.path, self.seconds))

    def render(self, **span):
        return gcnsynth.render(self.path.with_suffix(".mid"), preset=self.instrument, **span)

    @functools.cached_property
    def ours(self):
        return music.prepare(self.render(duration=self.seconds, tail=1), RATE)

    @functools.cached_property
    def lag_s(self):
        return self.real.lag_s(self.ours)

    @functools.cached_property
    def aligned(self):
        return self.real.align(self.ours, self.lag_s)

    @functools.cached_property
    def equalised(self):
        return self.real.equalise(self.aligned)


class Study:
    """What the rows measure."""

    def __init__(self, args):
        self.args = args
        chosen = {name: getattr(args, name) for name in ("preset", "seed", "mics")}
        self.instrument = Sound(settings=options.settings(args), **chosen).instrument
        self.close_by = preset.load(self.instrument, {"mics.setup": "close"})
        paths = (path for path in sorted(args.folder.rglob("*")) if path.suffix.lower() in SUFFIXES)
        self.pieces = [
            Piece(path, self.instrument, args.seconds)
            for path in paths
            if path.with_suffix(".mid").exists()
        ]
        self.stereo = [piece for piece in self.pieces if piece.stereo]

    def on_music(self, measure, ours="aligned"):
        """Our figure and the real one, from `measure(piece, audio)`."""
        pairs = [(measure(p, getattr(p, ours)), measure(p, p.real.audio)) for p in self.stereo]
        return np.median(pairs, axis=0)

    def on_notes(self, measure, keys, velocities):
        """`measure(samples, rate, key)` of our notes, and of the reference's if it is given."""
        piano = NoteRenderer(self.instrument, keys)
        strikes = [(key, velocity) for key in keys for velocity in velocities]
        ours = [measure(piano.note(strike, 2.5), RATE, strike[0]) for strike in strikes]
        if not self.args.notes:
            return np.array(ours), None
        files = {(c.key, c.velocity): c.file for c in sources.clips(self.args.notes)}
        if missing := [strike for strike in strikes if strike not in files]:
            raise gcnsynth.OptionError(f"{self.args.notes} has no key and velocity {missing[0]}")
        real = [measure(*soundfile.read(files[strike]), strike[0]) for strike in strikes]
        return np.array(ours), np.array(real)


def show(name, ours, real=None, low=-np.inf, high=np.inf, digits=1):
    """One line. With a bound, it says whether all of our values are within it."""

    def numbers(values):
        return " ".join(f"{value:.{digits}f}" for value in np.atleast_1d(values))

    target = verdict = ""
    if np.isfinite(low) or np.isfinite(high):
        target = f"{low:g} to {high:g}"
        if not np.isfinite(low + high):
            target = f"{low:g} or more" if np.isfinite(low) else f"{high:g} at most"
        verdict = "met" if np.all((low <= np.array(ours)) & (np.array(ours) <= high)) else "MISSED"
    beside = "" if real is None else f"  (real: {numbers(real)})"
    print(f"{name:54}{target:13}{verdict:8}{numbers(ours)}{beside}", flush=True)


def octaves(study):
    errors = {}
    for piece in study.pieces:
        errors.setdefault(piece.piano, []).append(piece.real.octave_errors(piece.aligned))
    means = {piano: np.mean(each, axis=0) for piano, each in errors.items()}
    both = np.mean(list(means.values()), axis=0)
    show("Octaves 125 Hz to 4 kHz against the recordings, dB", both, low=-2.5, high=2.5)
    for piano, mean in means.items():
        show(f"  {piano}", mean)


def width(study):
    sides = study.on_music(lambda _, audio: music.side_over_middle(audio)[2:])
    show("Side over middle, octaves 500 Hz to 4 kHz, dB", *sides, low=-4, high=1)
    show("Loss in mono, dB", *study.on_music(lambda _, audio: music.mono_loss(audio)), high=4)


def partials(study):
    apart = study.on_music(lambda p, audio: 100 * p.notes.opposed_share(audio, p.lag_s))
    show("Partials 1 to 3 over 90 degrees apart, %", *apart, low=25)
    scatter = study.on_music(lambda p, audio: p.notes.first_partial_scatter(audio, p.lag_s))
    show("The first partial's scatter from key to key, dB", *scatter)


def release(study):
    fall, left = study.on_music(lambda p, audio: p.notes.release(audio, p.lag_s)[:2]).T
    show("Note-off to 10 dB down, keys 60 and up, ms", *fall, high=50, digits=0)
    show("What is left 200 ms after it, dB", *left, low=-27, high=-18)


def dynamics(study):
    def figures(_, audio):
        return music.modulation(audio)[0], music.crest(audio)

    both = study.on_music(figures, "equalised").T
    for name, (ours, real) in zip(("Modulation at 2 to 8 Hz", "Crest"), both, strict=True):
        show(f"{name}, less the real {real:.1f}, dB", ours - real, low=-1.5, high=1.5)


def mel(study):
    distance = np.median([piece.real.distance(piece.aligned) for piece in study.stereo])
    show("Log-mel distance, dB", distance, high=5, digits=2)


def through_vorbis(samples, rate):
    file = io.BytesIO()
    soundfile.write(file, samples[: 3 * rate], rate, format="OGG", compression_level=VORBIS_LEVEL)
    file.seek(0)
    return soundfile.read(file)


def lines(study):
    def counts(samples, rate, key):
        takes = (samples, rate), through_vorbis(samples, rate)
        return [len(between_partials.extra_lines(*take, key)) for take in takes]

    for name, velocity, low, high in ("fortissimo", FORTISSIMO, 15, 35), ("piano", PIANO, 0, 0):
        ours, real = study.on_notes(counts, between_partials.BASS_KEYS, [velocity])
        plain, coded = np.median(ours, axis=0)
        real = None if real is None else np.median(real[:, 0])
        show(f"Extra lines in a bass note at {name}", plain, low=low, high=high)
        show("  through Vorbis, like the reference", coded, real)


def treble(study):
    ours, real = study.on_notes(
        between_partials.treble_power, between_partials.TREBLE_KEYS, TREBLE_VELOCITIES
    )
    gaps = np.median(ours - real, axis=0)
    show("Treble between the partials, early and late, dB", gaps[:2], low=-5, high=5)
    show("  as a share of what sounds at that time", gaps[2:], low=-5, high=5)


def evenness(study):
    piano = NoteRenderer(study.instrument, ALL_KEYS)
    levels = [decibels(np.mean(piano.note((key, 80), 0.5) ** 2)) for key in ALL_KEYS]
    gaps = np.abs(unevenness(levels))
    worst = ALL_KEYS[1 + gaps.argmax()]
    show(f"Stereo power from the neighbours' mean (key {worst}), dB", gaps.max(), high=4)


def score(study):
    reference = note_table.load(note_table.REFERENCE).notes
    scores = [
        compare(measured(replace(study.close_by, seed=seed), reference), reference).score
        for seed in SEEDS
    ]
    show(
        "Single-note score close by, median over seeds 0 to 5",
        np.median(scores),
        high=0.8,
        digits=2,
    )
    show("  by seed", scores, digits=2)


def transcribed(command, excerpts):
    """The notes that Transkun hears in excerpts that are laid end to end."""
    audio = np.zeros((len(excerpts), EXCERPT_S * TRANSKUN_RATE, 2))
    for place, excerpt in zip(audio, excerpts, strict=True):
        place[: len(excerpt)] = excerpt[: len(place)] / np.abs(excerpt).max() / 2
    with tempfile.TemporaryDirectory() as folder:
        sound, notes = Path(folder, "excerpts.wav"), Path(folder, "heard.mid")
        soundfile.write(sound, audio.reshape(-1, 2), TRANSKUN_RATE, "PCM_16")
        segments = f"--segmentSize={EXCERPT_S}", f"--segmentHopSize={EXCERPT_S}"
        words = [*shlex.split(command), sound, notes, *segments]
        done = subprocess.run(words, capture_output=True, text=True)
        if done.returncode:
            raise gcnsynth.OptionError(f"{command} failed:\n{done.stderr}")
        return PlayedNotes(midi.load(notes))


def excerpts(study):
    """Pieces and starts: the excerpts whose emptiest register has the most notes."""
    edges = [*(low for low, _ in REGISTERS.values()), 109]

    def fewest(excerpt):
        piece, start = excerpt
        return np.histogram(piece.notes.key[within(piece.notes, start)], edges)[0].min()

    every = [(p, s) for p in study.stereo for s in np.arange(0, p.notes.start.max(), EXCERPT_S)]
    return sorted(every, key=fewest, reverse=True)[:EXCERPTS]


def within(notes, start):
    return (notes.start >= start) & (notes.start < start + EXCERPT_S - 1)


def velocities_heard(study, name, audio, **target):
    """Show Transkun's mean error by register, where `audio(piece, start)` gives an excerpt."""
    chosen = excerpts(study)
    heard = transcribed(study.args.transkun, [audio(*excerpt) for excerpt in chosen])
    keys, errors = [], []
    for n, (piece, start) in enumerate(chosen):
        use = within(piece.notes, start)
        keys.extend(piece.notes.key[use])
        errors.extend(piece.notes.velocity_errors(heard, n * EXCERPT_S - start)[use])
    keys, errors = np.array(keys), np.array(errors)
    found = [
        errors[(keys >= low) & (keys <= high) & np.isfinite(errors)]
        for low, high in REGISTERS.values()
    ]
    show(name, [each.mean() if len(each) else np.nan for each in found], **target)
    counts = ", ".join(
        f"{len(each)} on keys {at}" for at, each in zip(REGISTERS, found, strict=True)
    )
    print(f"  notes heard, of {len(errors)}: {counts}")


def transkun(study):
    def rendered(piece, start):
        return piece.render(start=start, duration=EXCERPT_S - 1, tail=1, rate=TRANSKUN_RATE)

    name = "Velocity that Transkun hears, less that played"
    velocities_heard(study, name, rendered, low=-4, high=4)


def transkun_real(study):
    """Transkun ignores the level, and misjudges unfamiliar pianos. This shows by how much."""

    def recorded(piece, start):
        rate = soundfile.info(piece.path).samplerate
        samples = soundfile.read(piece.path, EXCERPT_S * rate, round(start * rate))[0]
        return signal.resample_poly(samples, TRANSKUN_RATE, rate)

    velocities_heard(study, "The same in the real recordings", recorded)


def plot(study):
    """Spectrograms of one passage, real and ours, on one scale."""
    from matplotlib.figure import Figure

    args = study.args
    named = [piece for piece in study.pieces if piece.path.stem == args.piece]
    if args.piece and not named:
        raise gcnsynth.OptionError(f"{args.folder} has no recording named {args.piece}")
    piece = (named or study.stereo or study.pieces)[0]
    passage = slice(round(args.start * music.RATE), round((args.start + PLOT_S) * music.RATE))
    if passage.stop > piece.real.audio.shape[1]:
        raise gcnsynth.OptionError(f"{piece.path} ends before the {PLOT_S} s from --start")
    figure = Figure(figsize=(18, 11), layout="constrained")
    columns = figure.subplots(2, 2, sharex=True, sharey="row").T
    takes = {piece.path.name: piece.real.audio, args.preset: piece.aligned}
    for column, (title, audio) in zip(columns, takes.items(), strict=True):
        for axes, size, top_hz in zip(column, (512, 2048), (8000, 2000), strict=True):
            hz, times, power = signal.spectrogram(
                audio[:, passage], music.RATE, "hann", size, size * 7 // 8, scaling="spectrum"
            )
            extent = *(times[[0, -1]] + args.start), 0, hz[-1]
            levels = decibels(power.mean(axis=0))
            image = axes.imshow(levels, "magma", aspect="auto", origin="lower", extent=extent)
            image.set_clim(-85, 0)
            axes.set(title=title, ylim=(0, top_hz), xlabel="seconds", ylabel="Hz")
    figure.colorbar(image, ax=columns, label="dB against the piece's mean power", pad=0.01)
    figure.savefig(args.plot)


MUSIC = width, partials, release, dynamics, mel
TRANSCRIBED = transkun, transkun_real
ROWS = {
    row.__name__: row for row in (octaves, *MUSIC, lines, treble, evenness, score, *TRANSCRIBED)
}


def lacking(study, row):
    """What a row needs and was not given."""
    if row in MUSIC + TRANSCRIBED and not study.stereo:
        return "a stereo recording"
    if row is treble and not study.args.notes:
        return "--notes"
    if row in TRANSCRIBED and not study.args.transkun:
        return "--transkun"
    return None


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER")
    add("--notes", type=Path, metavar="FOLDER", help="the reference's notes, like k060_v070.ogg")
    add("--transkun", metavar="COMMAND", help="how to run the transcriber Transkun")
    add("--rows", nargs="*", choices=ROWS, default=list(ROWS), help="default: all")
    add("--seconds", type=float, help="use only the start of each piece")
    add("--plot", type=Path, metavar="FILE.png", help=plot.__doc__)
    add("--piece", metavar="NAME", help="the recording to plot (default: the first in stereo)")
    add("--start", type=float, default=0.0, metavar="S", help="where the plot begins")
    options.add_preset_options(parser)
    args = parser.parse_args()
    try:
        study = Study(args)
        if not study.pieces:
            parser.error(f"{args.folder} has no recording beside a .mid file of the same name")
        if args.plot:
            plot(study)
        print(f"{'Measure':54}{'Target':21}Figure")
        for name in args.rows:
            if need := lacking(study, ROWS[name]):
                print(f"({name}: not measured, since it needs {need})")
            else:
                ROWS[name](study)
    except gcnsynth.GcnsynthError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
