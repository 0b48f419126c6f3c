"""Pre-rolls, slices and waves. Where there is no graphics card, the CPU plays the waves."""

import functools
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from pieces import RATE, note, pedal, piece
from playing import error_db

import gcnsynth
from gcnsynth import midi
from gcnsynth.backends.opencl import program, waves
from gcnsynth.engine import scheduler, score
from gcnsynth.engine.options import Sound
from gcnsynth.engine.render import render_many
from gcnsynth.engine.rendering import Rendering
from gcnsynth.engine.score import Score
from gcnsynth.engine.span import Span, standing
from gcnsynth.layout import BLOCK
from gcnsynth.midi.keyboard_state import KeyboardState
from gcnsynth.system import threads
from gcnsynth.system.resources import DEMO

SHORTEST_S = score._SHORTEST_S
STACCATO = [(48 + n * 7 % 24, 60 + n * 13 % 40, n / 2, n / 2 + 0.1) for n in range(48)]


@functools.cache
def waves_on(backend):
    device = program.find_devices(backend.partition("-")[0])[0]
    return waves.Waves(device, program.shape_for(device, portable=backend == "gpu-portable"))


@pytest.fixture
def in_waves(backend, monkeypatch):
    """Slices of 4 s, in waves on the back end."""
    monkeypatch.setattr(scheduler, "open_waves", lambda *_, **__: waves_on(backend))
    monkeypatch.setattr(score, "_SHORTEST_S", 4.0)
    return backend


def played(music, sound, span=Span(), **options):
    with Rendering(Score(midi.load(music), sound, span), **options) as rendering:
        return np.concatenate([chunk.copy() for chunk in rendering])


def pre_roll_s(notes, start):
    return start - Score(midi.load(notes), Sound(), Span(start, 1)).begin * BLOCK / RATE


def test_a_pre_roll_is_as_long_as_the_music_needs():
    assert 1.5 < pre_roll_s(STACCATO, 22) < 5
    assert pre_roll_s([(28, 100, 1, 23), *STACCATO], 22) >= 21  # a held bass note
    assert pre_roll_s([(28, 100, 1, 8), *STACCATO], 22) < 5


def test_a_note_lives_on_in_a_key_that_goes_down_just_before_it_ends():
    notes = [(61, 120, 1, 4), (37, 1, 3.5, 13), (80, 25, 12, 12.5)]
    whole = played(notes, Sound(backend="cpu"), Span(0, 13, 0))[12 * RATE :]
    assert error_db(played(notes, Sound(backend="cpu"), Span(12, 1, 0)), whole) < -70


@pytest.mark.parametrize("start", [9.3, 17.0])
def test_a_span_sounds_as_it_does_in_the_whole(start):
    sound = Sound(backend="cpu")
    whole = played(DEMO, sound, Span(0, start + 2, 0))[round(start * RATE) :]
    assert error_db(played(DEMO, sound, Span(start, 2, 0)), whole) < -80


def test_a_span_finds_the_limiter_where_the_whole_left_it():
    notes = [*STACCATO, *((key, 127, 19.8, 19.9) for key in range(40, 80, 3))]
    sound = Sound(backend="cpu", gain=12, rate=16000)
    whole = played(notes, sound, Span(0, 21.5, 0))[round(20.5 * 16000) :]
    assert error_db(played(notes, sound, Span(20.5, 1, 0)), whole) < -70


@pytest.mark.parametrize("seed", range(20))
def test_the_standing_messages_leave_the_same_state_as_all(seed):
    rng, count = np.random.default_rng(seed), 400
    status = rng.choice([0x80, 0x90, 0xB0], count) + rng.integers(0, 2, count)
    controls = rng.choice([7, 11, 64, 64, 64, 66, 67, 88, 121, 123], count)
    number = np.where(status < 0xB0, rng.integers(60, 66, count), controls)
    value = rng.choice([0, 50, 127], count) | (number <= 11) * (seed % 4 > 0)  # some never mute
    messages = np.column_stack([status, number, value]).astype(np.uint8)
    states = KeyboardState(), KeyboardState()
    for state, rows in zip(states, (messages, standing(messages)), strict=True):
        for row in rows.tolist():
            state.follow(*row)
    first, second = ([s.releases(), [s.level(0), s.level(1)]] for s in states)
    assert first == second


def test_slices_join_to_what_one_piano_plays(in_waves):
    sound, span = Sound(backend=in_waves, gain=15), Span(0, 12)  # loud enough to be limited
    planned = Score(midi.load(DEMO), sound, span)
    assert len(list(iter(lambda: planned.next_slice(planned.end), None))) > 1
    cut, whole = played(DEMO, sound, span), played(DEMO, sound, span, uncut=True)
    assert abs(len(cut) - len(whole)) < RATE // 20
    frames = min(len(cut), len(whole))
    assert error_db(cut[:frames], whole[:frames]) < -80


def test_a_tail_runs_on_past_the_slices_that_were_foreseen(in_waves, monkeypatch):
    monkeypatch.setattr(score, "_LIKELY_TAIL_S", 0.1)
    notes, sound = [(60, 100, 0, 0.3)], Sound(backend=in_waves)
    assert np.array_equal(played(notes, sound), played(notes, sound, uncut=True))


def test_a_file_starts_before_its_later_slices_are_made_and_sounds_as_in_a_batch(
    in_waves, monkeypatch
):
    steps, submit, make = [], waves.Waves.submit, Score._new_slice
    monkeypatch.setattr(scheduler, "_URGENT_SLICES", 1)
    monkeypatch.setattr(threads, "_PART_BYTES", 1000)
    monkeypatch.setattr(Score, "_new_slice", lambda self: steps.append("make") or make(self))
    monkeypatch.setattr(
        waves.Waves, "submit", lambda *a, **k: steps.append("start") or submit(*a, **k)
    )
    alone = gcnsynth.render(STACCATO, duration=9, tail=0, gain=20, backend=in_waves)
    assert steps[:4] == ["make", "start", "make", "start"]
    planned = Score(midi.load(STACCATO), Sound(backend=in_waves, gain=20), Span(0, 9, 0))
    assert np.array_equal(render_many([planned])[0].result(), alone)


def test_a_piece_that_ends_with_the_pedal_down_is_foreseen_to_ring_on():
    for parts in [], [pedal(0.1)], [pedal(0.1, 1)]:
        music = piece(note(48, 0, 0.5), note(67, 0, 0.5), *parts)
        foreseen = Score(midi.load(music), Sound()).likely_end * BLOCK
        assert 0 < foreseen - len(played(music, Sound(backend="cpu"))) < 8 * RATE


def test_a_held_pedal_makes_at_most_three_times_the_work():
    notes = [(40 + n * 7 % 40, 70, n / 2, n / 2 + 0.1) for n in range(1200)]
    planned = Score(midi.load([gcnsynth.Pedal(0, 600), *notes]), Sound())
    slices = list(iter(lambda: planned.next_slice(planned.end), None))
    assert len(slices) > 4 and sum(each.blocks for each in slices) < 3 * planned.end


def scores(backend):
    music = midi.load(STACCATO)
    sounds = [Sound(backend=backend, rate=16000, preset=name) for name in ("upright", "felt")]
    return [Score(music, sounds[n % 2], Span(5 * n, 0.5 + n / 4, 0)) for n in range(4)]


def test_many_pianos_in_one_launch_sound_as_each_does_alone(in_waves, monkeypatch):
    sizes, lay_out = [], waves.lay_out_many
    monkeypatch.setattr(waves, "lay_out_many", lambda p, s: sizes.append(len(p)) or lay_out(p, s))
    together = [each.result() for each in render_many(scores(in_waves), mono=True)]
    assert sizes == [4]
    for each, audio in zip(scores(in_waves), together, strict=True):
        assert audio.shape == (each.frames, 1) and audio.any()
        with Rendering(each, mono=True, uncut=True) as alone:
            assert np.array_equal(audio, np.concatenate([chunk.copy() for chunk in alone]))


def test_a_piano_in_a_crowded_wave_sounds_as_it_does_alone(in_waves):
    """From 16 pianos on, a GPU shares out its mixes in another way."""
    music, sound = midi.load([(40, 100, 0, 0.05), (72, 80, 0.02, 0.1)]), Sound(backend=in_waves)
    (alone,), crowd = (
        [f.result() for f in render_many([Score(music, sound, Span(tail=0.1)) for _ in range(n)])]
        for n in (1, 17)
    )
    assert alone.any() and all(np.array_equal(each, alone) for each in crowd)


def test_a_core_for_each_piano_gives_what_render_gives():
    for each, future in zip(scores("cpu"), render_many(scores("cpu")), strict=True):
        span, options = each.span, {"preset": each.sound.preset, "rate": 16000, "backend": "cpu"}
        alone = gcnsynth.render(STACCATO, **vars(span), **options)
        assert np.array_equal(future.result(), alone)


def test_a_score_made_ahead_elsewhere_and_played_in_company_repeats_exactly(in_waves):
    def play(ahead):
        planned = Score(midi.load(STACCATO), Sound(backend=in_waves), Span(3, 9, 0))
        if ahead:
            planned.work_ahead()
            planned = pickle.loads(pickle.dumps(planned))
        return render_many([planned])[0].result()

    alone = play(False)
    for audio in ThreadPoolExecutor(2).map(play, [True, False]):
        assert np.array_equal(audio, alone)


@pytest.mark.parametrize("words", [(), ("--vary", "--rate", 16000, "--mono", "--labels")])
def test_a_file_in_a_batch_is_the_file_alone(in_waves, command, monkeypatch, words):
    monkeypatch.setattr(score, "_SHORTEST_S", SHORTEST_S)  # as it is in worker processes
    Path("long.mid").write_bytes(piece(*(note(70 + n, 3 * n, 3 * n + 0.2) for n in range(9))))
    words = (*words, "--backend", in_waves, "--tail", 1)
    command("long.mid", "-o", "alone.wav", *words)
    command("long.mid", "tune.mid", "-o", "out/", *words)
    assert Path("out/long.wav").read_bytes() == Path("alone.wav").read_bytes()


def test_a_wave_that_fails_tells_whoever_waits_and_the_next_one_plays(in_waves, monkeypatch):
    notes, sound = [(60, 80, 0, 0.1)], Sound(backend=in_waves)
    with monkeypatch.context() as patch:
        patch.setattr(
            waves.BufferPool, "take", lambda self, _: waves.cl.Buffer(self._context, 0, 0)
        )
        with pytest.raises(gcnsynth.BackendError, match="OpenCL failed"):
            played(notes, sound)
    assert played(notes, sound).any()
