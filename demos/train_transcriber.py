"""Which sound teaches a model to hear real pianos? Needs torch and mir_eval, and wants a GPU.

    python demos/train_transcriber.py MIDI_FOLDER RECORDINGS --soundfont FluidR3Mono_GM.sf3

One small onset model is trained three times at once, from the same weights, for the same steps and
on the same crops of music: on varied pianos, on one piano, and on FluidSynth's sound. Nothing is
augmented. RECORDINGS holds audio files, each beside its MIDI file, and is read only to score.
"""

import argparse
import copy
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path

import mir_eval
import numpy as np
import soundfile
import torch
from scipy.signal import resample_poly
from torch import nn
from torch.nn import functional

import gcnsynth

RATE, HOP, WINDOW, SAMPLES = 16000, 320, 2048, 80000
HARMONICS = 0.5, 1, 2, 3, 4, 5, 6, 7
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def layer(inputs, outputs, size=3, **options):
    convolution = nn.Conv2d(inputs, outputs, size, bias=False, **options)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Onsets(nn.Module):
    """Audio in, and for each key and frame the log odds of a strike out."""

    def __init__(self):
        super().__init__()
        # Three bands for each key, at each of its harmonics.
        keys = 21 + (torch.arange(3 * 88) - 1) / 3
        hz = torch.outer(torch.tensor(HARMONICS), 440 * 2 ** ((keys - 69) / 12)).reshape(-1, 1)
        away = (torch.fft.rfftfreq(WINDOW, 1 / RATE) - hz).abs()
        self.register_buffer("bands", (1 - away / (hz * 0.02).clamp(min=RATE / WINDOW)).relu())
        self.register_buffer("window", torch.hann_window(WINDOW))
        self.layers = nn.Sequential(
            layer(len(HARMONICS), 48, stride=(3, 1), padding=(0, 1)),
            layer(48, 48, padding=1),
            layer(48, 48, dilation=(12, 2), padding=(12, 2)),
            layer(48, 48, dilation=(7, 1), padding=(7, 1)),
            layer(48, 48, padding=1),
            nn.Conv2d(48, 1, 1),
        )
        nn.init.constant_(self.layers[-1].bias, -5)

    def forward(self, audio):
        audio = audio / (audio.std(1, keepdim=True) + 1e-4)
        spectrum = torch.stft(audio, WINDOW, HOP, window=self.window, return_complex=True).abs()
        levels = (self.bands @ spectrum).log1p().unflatten(1, (len(HARMONICS), -1))
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
            return self.layers(levels.contiguous(memory_format=torch.channels_last))[:, 0].float()


def targets(notes):
    """1 in the frame of each onset, and a little less beside it."""
    wanted = np.zeros((len(notes), 88, SAMPLES // HOP + 1), np.float32)
    clip, row = np.nonzero((notes[..., 0] > 0) & (notes[..., 2] >= 0))
    key, _, onset, _ = notes[clip, row].T
    wanted[clip, key.astype(int) - 21, np.rint(onset * RATE / HOP).astype(int)] = 1
    wanted = torch.from_numpy(wanted).to(DEVICE)
    return wanted.maximum(0.7 * functional.max_pool1d(wanted, 3, 1, 1))


def fluidsynth(file, soundfont):
    """A whole piece. It is made at twice the rate, so that the samples do not alias."""
    command = ["fluidsynth", "-niq", "-o", "synth.dynamic-sample-loading=1", "-r", str(2 * RATE)]
    command += ["-T", "raw", "-O", "float", "-F", "-", soundfont, file]
    stereo = np.frombuffer(subprocess.check_output(command), np.float32)
    return np.pad(resample_poly(stereo[::2] + stereo[1::2], 1, 2) / 2, (0, SAMPLES))


def lessons(files, soundfont, size):
    """For each batch its targets, and its audio from each of the three sources."""
    varied, fixed = (gcnsynth.Clips(files, vary=vary, length=10**9) for vary in (True, False))
    pool = ThreadPoolExecutor(cpu_count())
    pieces = {str(file): pool.submit(fluidsynth, file, soundfont) for file in files}
    batches = zip(varied.batches(size), fixed.batches(size), strict=True)
    for number, (ours, plain) in enumerate(batches):
        places = map(varied.place, range(number * size, (number + 1) * size))
        theirs = [pieces[name].result()[round(start * RATE) :][:SAMPLES] for name, start in places]
        yield targets(ours.notes), (ours.audio, plain.audio, np.stack(theirs))


def train(models, lessons, seconds):
    optimizers = [torch.optim.AdamW(each.parameters(), fused=True) for each in models]
    begun, steps = None, 0
    for wanted, sounds in lessons:
        begun = begun or time.monotonic()
        if (done := (time.monotonic() - begun) / seconds) >= 1:
            return steps
        for model, optimizer, sound in zip(models, optimizers, sounds, strict=True):
            optimizer.param_groups[0]["lr"] = 4e-3 * min(0.1 + 30 * done, 1 - done)
            audio = torch.from_numpy(sound).to(DEVICE)
            for clips, right in zip(audio.chunk(4), wanted.chunk(4), strict=True):
                optimizer.zero_grad()
                functional.binary_cross_entropy_with_logits(model(clips), right).backward()
                optimizer.step()
        steps += 4


@torch.no_grad()
def onset_f1(model, recording):
    """A note is a peak of over even odds. It is right with its key, and within 50 ms."""
    audio, rate = soundfile.read(recording, always_2d=True)
    audio = torch.tensor(resample_poly(audio.mean(axis=1), RATE, rate), dtype=torch.float32)
    odds = model.eval()(audio[None].to(DEVICE))[0]
    peaks = torch.arange(odds.shape[1], device=DEVICE)
    peaks = functional.max_pool1d(odds, 5, 1, 2, return_indices=True)[1] == peaks
    heard = (peaks & (odds > 0)).nonzero().cpu().numpy() * (1, HOP / RATE) + (21, 0)
    notes = gcnsynth.labels(recording.with_suffix(".mid"))["notes"]
    played, both = np.array([(note["key"], note["onset"]) for note in notes]), []
    for keys, onsets in played.T, heard.T:
        both += np.column_stack([onsets, onsets + 0.1]), mir_eval.util.midi_to_hz(keys)
    return mir_eval.transcription.precision_recall_f1_overlap(*both, offset_ratio=None)[2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("music", type=Path)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--soundfont", default="/usr/share/sounds/sf3/FluidR3Mono_GM.sf3")
    parser.add_argument("--seconds", type=float, default=180, help="of training")
    parser.add_argument("--batch", type=int, default=64, help="clips, which make four steps")
    args = parser.parse_args()
    kinds = ".wav", ".flac", ".mp3"
    recordings = sorted(each for each in args.recordings.rglob("*") if each.suffix in kinds)
    if not (recordings and (files := sorted(args.music.rglob("*.mid")))):
        parser.error("one of the folders has no files of its kind")
    torch.manual_seed(0)
    first = Onsets().to(DEVICE, memory_format=torch.channels_last)
    models = [copy.deepcopy(first) for _ in range(3)]
    steps = train(models, lessons(files, args.soundfont, args.batch), args.seconds)
    print(f"{steps} steps of {args.batch // 4} clips. Onset F1: varied, one piano, FluidSynth")
    scores = []
    for recording in recordings:
        scores.append([onset_f1(model, recording) for model in models])
        print(*(f"{each:.3f}" for each in scores[-1]), recording.relative_to(args.recordings))
    print(*(f"{each:.3f}" for each in np.mean(scores, axis=0)), "mean")


if __name__ == "__main__":
    main()
