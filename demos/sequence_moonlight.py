"""Turn the score in moonlight.txt into a performance: `python demos/sequence_moonlight.py`.

The score holds only Beethoven's notes. Tempo, rubato, dynamics, voicing and pedalling are here.
Nothing is random, so every run writes the same moonlight.mid.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import groupby, pairwise
from pathlib import Path

import mido
import numpy as np

SCORE = Path(__file__).with_name("moonlight.txt")
TITLE = "Beethoven: Moonlight Sonata, Op. 27 No. 2, I. Adagio sostenuto"
VOICES = ("melody", "triplets", "bass", "inner")
BEATS_PER_BAR = 4
SEMITONES = {"C": 0, "D": 2, "E": 4, "F": 5, "G": 7, "A": 9, "B": 11}

# Curves through the piece, by bar: 4.5 is the middle of bar 4.
# fmt: off
TEMPO = {  # quarter notes a minute
    1: 50, 2: 53, 15: 53, 19: 55, 23: 52, 27: 56, 28: 53, 32: 54, 35.5: 60, 38: 54, 41: 51,
    42: 52, 49: 56, 51: 53, 57: 55, 60: 51, 65: 50, 67: 46, 68: 40, 70: 34,
}
LOUDNESS = {  # velocity of the triplets
    1: 33, 3.5: 37, 5: 32, 7.5: 37, 9: 33, 10: 32, 12.5: 38, 15: 33, 16: 40, 17: 34, 18: 42,
    19: 35, 20: 38, 23: 32, 25: 37, 27: 46, 28: 37, 29.5: 34, 30.5: 38, 32: 35, 35.9: 52,
    38: 37, 40: 36, 42: 31, 44.5: 36, 46: 33, 48: 38, 49.5: 47, 50: 37, 51: 34, 52: 41, 53: 35,
    54: 43, 55: 37, 57: 39, 58.9: 44, 59: 36, 60: 32, 62: 32, 62.9: 41, 64: 32, 64.9: 39,
    66: 33, 68: 30, 70: 28,
}
# fmt: on
# Phrases start at these bars. The beat before each is stretched by this share.
BREATHS = {5: 0.14, 9: 0.1, 15: 0.12, 19: 0.05, 23: 0.16, 28: 0.14, 32: 0.08, 36: 0.08, 42: 0.24}
BREATHS |= {46: 0.08, 50: 0.12, 51: 0.1, 55: 0.05, 60: 0.22, 64: 0.08, 66: 0.12, 68: 0.25}
TRIPLET_LENGTHS = (1.03, 0.98, 0.99)  # a pianist leans on the first of three
TRIPLET_ACCENTS = (1, -2, 0)
BAR_SWELL = 2  # the triplets grow by this much towards the middle of each bar

VOICING = {"melody": 17, "triplets": 0, "bass": 3, "inner": 4}  # velocity above LOUDNESS
SHORT_NOTE_DROP = 7  # the melody's sixteenths lead on to the long note, and stay below it
LOW_MELODY_DROP = 5  # below middle C the melody carries with less help
MIDDLE_C = 60
LAGS = {"melody": 0.0, "triplets": 0.018, "bass": 0.01, "inner": 0.012}  # seconds: melody leads
LEAD_IN = 0.4  # seconds, to put the pedal down
REPEAT_GAP = 0.06  # seconds for a key to rise before it is struck again
RELEASE_VELOCITY = 40

# Legato pedalling, as (seconds from the new harmony, position): up as it sounds, down soon after.
PEDAL_CHANGE = ((-0.06, 127), (0.04, 0), (0.16, 0), (0.28, 127))
PEDAL_FIRST = ((-0.3, 0), (-0.1, 127))
PEDAL_LAST = ((0.0, 127), (1.2, 0))
PEDAL_STEP = 0.02  # seconds between messages while it moves
SUSTAIN = 64

TICKS_PER_SECOND = 960  # 480 a beat, at MIDI's default tempo


@dataclass(frozen=True)
class Note:
    """A note of the score. Times are quarter notes from the beginning."""

    voice: str
    key: int
    start: Fraction
    end: Fraction


def key_number(name: str) -> int:
    """Return the MIDI key of a name such as F##4."""
    return 12 * (int(name[-1]) + 1) + SEMITONES[name[0]] + name.count("#")


def read_voice(text: str) -> Iterator[tuple[str, Fraction]]:
    """Yield each chord, rest or tie of one voice in one bar, with its length."""
    for word in text.split():
        match = re.fullmatch(r"([^:*]+)(?::([\d.]+))?(?:\*(\d))?", word)
        if not match:
            raise ValueError(f"cannot read {word!r}")
        group = match[1].split("-")
        for chord in group * int(match[3] or 1):
            yield chord, Fraction(match[2] or 1) / len(group)


def read_score(text: str) -> list[Note]:
    """Return the notes in order of time, after checking that every bar adds up."""
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith(";")]
    chords: dict[str, list[list[Note]]] = {voice: [] for voice in VOICES}
    for bar, line in enumerate(lines, 1):
        number, *columns = line.split("|")
        if int(number) != bar:
            raise ValueError(f"bar {bar} is numbered {int(number)}")
        for voice, column in zip(VOICES, columns, strict=False):
            start = Fraction((bar - 1) * BEATS_PER_BAR)
            for chord, length in read_voice(column):
                end = start + length
                if chord == "~":
                    chords[voice][-1] = [replace(note, end=end) for note in chords[voice][-1]]
                elif chord != "r":
                    keys = map(key_number, chord.split("+"))
                    chords[voice].append([Note(voice, key, start, end) for key in keys])
                start = end
            if column.strip() and start != bar * BEATS_PER_BAR:
                raise ValueError(f"bar {bar} does not add up in the {voice}")
    notes = (note for voice in chords.values() for chord in voice for note in chord)
    return sorted(notes, key=lambda note: note.start)


def follow(curve: dict[float, int], beat: Fraction) -> float:
    """Return the value of a curve at `beat`."""
    return float(np.interp(1 + float(beat) / BEATS_PER_BAR, list(curve), list(curve.values())))


class Clock:
    """Beats -> seconds, with rubato."""

    def __init__(self, beats: int) -> None:
        lengths = []
        for beat in range(beats):
            next_bar, beat_in_bar = divmod(beat + 1, BEATS_PER_BAR)
            breath = 0 if beat_in_bar else BREATHS.get(next_bar + 1, 0)
            for third, share in enumerate(TRIPLET_LENGTHS):
                stretch = 1 + breath * (third + 1) / 2  # it slows through the beat
                lengths.append(share * stretch * 60 / follow(TEMPO, Fraction(beat)) / 3)
        self._thirds = np.cumsum([LEAD_IN, *lengths])

    def __call__(self, beat: Fraction) -> float:
        return float(np.interp(float(3 * beat), range(len(self._thirds)), self._thirds))


def velocity(note: Note) -> int:
    """Return how hard to play `note`, so that the melody sings over the triplets."""
    level = follow(LOUDNESS, note.start) + VOICING[note.voice]
    if note.voice == "triplets":
        from_middle = abs(2 * float(note.start % BEATS_PER_BAR) / BEATS_PER_BAR - 1)
        level += TRIPLET_ACCENTS[int(3 * note.start) % 3] + BAR_SWELL * (1 - from_middle)
    elif note.voice == "melody":
        level -= SHORT_NOTE_DROP * (note.end - note.start < Fraction(1, 2))
        level -= LOW_MELODY_DROP * (note.key < MIDDLE_C)
    return round(level)


def play_keys(notes: list[Note], clock: Clock) -> Iterator[tuple[float, mido.Message]]:
    """Yield the hands' messages, each with its time in seconds."""
    next_stroke: dict[int, float] = {}
    for note in reversed(notes):
        start = clock(note.start) + LAGS[note.voice]
        end = min(clock(note.end), next_stroke.get(note.key, np.inf) - REPEAT_GAP)
        next_stroke[note.key] = start
        yield start, mido.Message("note_on", note=note.key, velocity=velocity(note))
        yield end, mido.Message("note_off", note=note.key, velocity=RELEASE_VELOCITY)


def harmony_changes(notes: list[Note]) -> Iterator[Fraction]:
    """Yield each beat with a new bass, or with a new note a step away from one that rings."""
    ringing: set[int] = set()
    for beat, group in groupby(notes, key=lambda note: int(note.start)):
        played = list(group)
        pitches = {note.key % 12 for note in played}
        steps = {(pitch + step) % 12 for pitch in pitches - ringing for step in (-2, -1, 1, 2)}
        if steps & ringing or any(note.voice == "bass" for note in played):
            yield Fraction(beat)
            ringing = set()
        ringing |= pitches


def play_pedal(notes: list[Note], clock: Clock) -> Iterator[tuple[float, mido.Message]]:
    """Yield the right foot's messages, each with its time in seconds."""
    first, *changes = harmony_changes(notes)
    moves = [(first, PEDAL_FIRST), *((beat, PEDAL_CHANGE) for beat in changes)]
    for beat, shape in [*moves, (notes[-1].end, PEDAL_LAST)]:
        for (start, old), (end, new) in pairwise(shape):
            steps = round((end - start) / PEDAL_STEP) if new != old else 0
            for step in range(1, steps + 1):
                position = old + (new - old) * step // steps
                message = mido.Message("control_change", control=SUSTAIN, value=position)
                yield clock(beat) + start + step * PEDAL_STEP, message


def perform(notes: list[Note]) -> mido.MidiFile:
    """Return the whole performance."""
    clock = Clock(int(notes[-1].end))
    events = [*play_keys(notes, clock), *play_pedal(notes, clock)]
    timed = [(round(seconds * TICKS_PER_SECOND), message) for seconds, message in events]
    track = mido.MidiTrack([mido.MetaMessage("track_name", name=TITLE)])
    previous = 0
    for tick, message in sorted(timed, key=lambda event: event[0]):
        track.append(message.copy(time=tick - previous))
        previous = tick
    return mido.MidiFile(type=0, ticks_per_beat=TICKS_PER_SECOND // 2, tracks=[track])


if __name__ == "__main__":
    perform(read_score(SCORE.read_text(encoding="utf-8"))).save(SCORE.with_suffix(".mid"))
