"""A MIDI take renders as it was played."""

from dataclasses import replace

import numpy as np
import pytest
from live.music import PEDAL_DOWN, PEDAL_UP, off, offer, on
from playing import RATE, error_db

import gcnsynth
from gcnsynth import PresetError, midi
from gcnsynth.engine.carry import Carry
from gcnsynth.engine.options import Sound
from gcnsynth.engine.span import Span
from gcnsynth.files.encoding import Encoding
from gcnsynth.files.export import FileSpec
from gcnsynth.files.labels import labels_of
from gcnsynth.live.keyboard.audio_process import EventScheduler, Rings
from gcnsynth.live.keyboard.builder import Ticket
from gcnsynth.live.keyboard.live_synth import LiveSynth
from gcnsynth.live.keyboard.takes import open_takes
from gcnsynth.live.status import Meters

PERIOD = 4800  # a whole number of blocks and of ticks


def record(path, periods, presets=(), backend="cpu", **options):
    """Each period has messages, or a program's number. Returns what was heard."""
    rings, synth = Rings.make(), LiveSynth(backend=backend, **options)
    scheduler, tables = EventScheduler(synth, rings, Meters()), synth.sound.tables()
    for index, period in enumerate(periods):
        if isinstance(period, int):
            sound = Sound(preset=["concert-grand", *presets][period], **options)
            carry = Carry(tables, tables := sound.tables())
            offer(synth, Ticket(index + 1, period, index + 1), tables, carry)
            synth.work_ahead()
        elif period:
            rings.stamped.write(np.array([[index * 10**8, *message] for message in period]))
        scheduler.compute(PERIOD, (index + 1) / 10)
    # Without the latency, every message is on a tick, and the audio can agree sample by sample.
    audio, played = rings.audio.read()[synth.latency :], rings.played.read()
    played[:, 0] -= synth.latency
    synth.close()
    (take,) = open_takes(None, path, presets)
    take.start(RATE)
    take.write(audio, played)
    take.close()
    return audio


def rendered(path, backend="cpu", **options):
    return gcnsynth.render(path, backend=backend, **options)


@pytest.mark.parametrize(
    "periods",
    [
        [[on(60, channel=9)]],
        [[on(60)], [on(60)], [off(60)], [], [off(60)]],
        [[on(36)], [(0xB0, 120, 0)], [on(72)]],
        [[(0xB0, 64, 64), on(48)], [off(48)], [], [PEDAL_UP]],
        [[PEDAL_DOWN, (0xB2, 64, 50), on(48)], [off(48)], [PEDAL_UP], [PEDAL_DOWN]],
        [[(0xB1, 7, 50), on(48, channel=1)], [on(72)], [on(55, channel=1)]],
        [[(0xB0, 7, 40), PEDAL_DOWN, on(48)], [(0xFF, 0, 0)], [on(72)], [off(72)]],
    ],
    ids=["channel 10", "overlap", "sound off", "half pedal", "two pedals", "volume", "reset"],
)
def test_a_take_means_what_it_meant_live(tmp_path, periods):
    heard = record(tmp_path / "a.mid", [*periods, [], [], []])[:-PERIOD]
    assert np.array_equal(rendered(tmp_path / "a.mid", tail=0)[: len(heard)], heard)


def test_program_changes_switch_the_piano_and_its_labels(tmp_path, monkeypatch, backend):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "low.toml").write_text("[tuning]\nconcert_pitch_hz = 415.3\n")
    periods = [[PEDAL_DOWN, on(48)], 1, [off(48), on(60)], [off(60)], 0, [on(67)], [PEDAL_UP]]
    path = tmp_path / "a.mid"
    heard = record(path, [*periods, [off(67)], [], []], ["low.toml"], backend)[:-PERIOD]
    monkeypatch.chdir("/")
    whole = rendered(path, backend)
    assert np.array_equal(whole[: len(heard)], heard)
    assert np.abs(whole[-100:]).max() < 1e-4
    excerpt = rendered(path, backend, start=0.3, duration=0.25, tail=0)
    assert error_db(excerpt, whole[14400:26400]) < -100

    sound = Sound(backend="cpu")
    labels = labels_of(midi.load(path), FileSpec(sound, Span(), Encoding()), sound.tables())
    assert [(note["key"], round(note["damper"], 1)) for note in labels.notes] == [
        (48, 0.6),
        (60, 0.6),
        (67, 0.7),
    ]
    assert labels.pedals["sustain"].tolist() == [(0, 127), (0.6, 0)]

    (tmp_path / "low.toml").unlink()
    with pytest.raises(PresetError, match=r"a\.mid was recorded with .*low\.toml: no such file"):
        rendered(path)


def test_an_excerpt_long_after_a_program_change_is_of_that_piano():
    notes = midi.load([gcnsynth.Note(60, 80, 0, 1), gcnsynth.Note(64, 80, 200, 201)])
    take = replace(notes, take=True, programs=((2.0, "felt"), (2.001, "upright")))
    span = {"start": 200, "duration": 0.3, "tail": 0}
    assert error_db(rendered(take, **span), rendered(notes, preset="upright", **span)) < -60


@pytest.mark.parametrize(
    ("programs", "last"),
    [(((2.0, "felt"),), "felt"), (((2.0, "felt"), (3.0, None)), "concert-grand")],
    ids=["another program", "back to program 1"],
)
def test_every_piano_of_a_take_is_varied_in_audio_and_labels(programs, last):
    notes = midi.load([gcnsynth.Note(60, 80, 0, 1), gcnsynth.Note(64, 80, 200, 200.1)])
    take = replace(notes, take=True, programs=programs)
    options = {"start": 200, "duration": 0.3, "tail": 0, "vary": 0.5, "seed": 3}
    assert error_db(rendered(take, **options), rendered(notes, preset=last, **options)) < -60
    assert gcnsynth.labels(take, **options) == gcnsynth.labels(notes, preset=last, **options)


@pytest.mark.parametrize(
    ("there", "number"), [(["k.wav"], 2), (["k.mid"], 2), (["k.wav", "k-2.mid"], 3)]
)
def test_both_files_of_a_take_get_the_same_number(tmp_path, there, number):
    for name in there:
        (tmp_path / name).touch()
    takes = open_takes(tmp_path / "k.wav", tmp_path / "k.mid", [])
    assert [take.paths[0].name for take in takes] == [f"k-{number}.wav", f"k-{number}.mid"]
    for take in takes:
        take.close()
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(there)
