"""`Clips`: shapes, labels, repetition, batches, bad input and memory."""

import multiprocessing
import pickle
import subprocess
import sys
import tracemalloc
from itertools import islice, repeat
from pathlib import Path

import mido
import numpy as np
import pieces
import psutil
import pytest
from pieces import note, pedal, piece
from playing import db, error_db
from systems import not_on_windows
from waiting import until

import gcnsynth
from gcnsynth import BackendError, Clips, GcnsynthWarning, MidiError, Note, OptionError, Pedal
from gcnsynth.clips import batches as batching
from gcnsynth.clips import playing

RATE = 16000
# A bass note under the pedal, which holds it from 0.4 s to 4 s, and a scale.
SCALE = piece(
    note(36, 0, 0.4, 100),
    pedal(0.2, 4),
    pedal(2, 3, number=67, value=90),
    *(note(60 + step, step / 4, step / 4 + 0.2, 50 + step) for step in range(24)),
    end=6.5,
)


@pytest.fixture
def music(here):
    pieces.make({"music/scale.mid": SCALE, "music/deeper/tune.mid": pieces.TUNE})
    return "music"


def same(one, other):
    return all(a.dtype == b.dtype and np.array_equal(a, b) for a, b in zip(one, other, strict=True))


def rows(padded):
    used = padded[:, 0] > 0
    assert not padded[used.sum() :].any()
    return padded[used]


def test_by_default_there_are_as_many_clips_of_five_seconds_as_the_music_holds(music):
    clips = Clips(music)
    assert len(clips) == 2 and len(Clips(music, 1)) == 6 + 1 and len(Clips(music, length=9)) == 9
    clip = clips[0]
    assert clip._fields == ("audio", "roll", "notes", "pedals")
    assert clip.audio.shape == (80000,) and clip.audio.dtype == np.float32 and clip.audio.any()
    assert clip.roll.shape == (500, 88) and same(clips[-2], clip)
    with pytest.raises(IndexError, match="no clip 2 among 2"):
        clips[2]
    with pytest.raises(TypeError, match="slice"):
        clips[:1]


@pytest.mark.parametrize(("rate", "mono"), [(RATE, True), (44100, False)])
def test_an_exact_clip_is_the_render_of_its_place_and_shapes_are_fixed(music, backend, rate, mono):
    options = {"rate": rate, "mono": mono, "vary": False, "backend": backend}
    clips = Clips(music, 1.7, frame_rate=31.25, length=8, exact=True, **options)
    assert {Path(clips.place(index)[0]).name for index in range(8)} == {"scale.mid", "tune.mid"}
    samples, first = round(1.7 * rate), clips[0]
    assert first.audio.shape == ((samples,) if mono else (samples, 2)) and len(first.roll) == 54
    for index, clip in enumerate(clips):
        name, start = clips.place(index)
        assert [field.shape for field in clip] == [field.shape for field in first]
        tail = 0.2 if "tune" in name else 0  # which is over too soon, and rings on
        right = gcnsynth.render(name, start=start, duration=1.7, tail=tail, **options)
        assert np.array_equal(clip.audio, right)


def octaves_db(audio, rate):
    power, hz = np.abs(np.fft.rfft(audio)) ** 2, np.fft.rfftfreq(len(audio), 1 / rate)
    edges = hz.searchsorted([100, 200, 400, 800, 1600, 3200, min(6400, 0.42 * rate)])
    return 10 * np.log10(np.add.reduceat(power, edges)[:-1])


@pytest.mark.parametrize("rate", [8000, RATE, 22050, 32000])
def test_a_draft_has_the_spectrum_of_an_exact_clip(backend, rate):
    keys = np.random.default_rng(0).permutation(np.arange(28, 104))
    notes = [(key, 40 + n, n / 20, n / 20 + 0.3) for n, key in enumerate(keys)]
    draft, exact = (
        Clips([notes], 4, rate, vary=False, exact=exact, backend=backend)[0] for exact in (0, 1)
    )
    np.testing.assert_allclose(draft.notes, exact.notes, atol=1 / rate)
    assert not np.array_equal(draft.audio, exact.audio)
    assert np.abs(octaves_db(draft.audio, rate) - octaves_db(exact.audio, rate)).max() < 2


def test_a_draft_has_no_false_tones_from_partials_that_do_not_fit():
    """The top C's second partial would fold to about 7.3 kHz."""
    audio = Clips([[(108, 127, 0, 0.5)]], 0.5, vary=False, settings={"noises.amount": 0})[0].audio
    power = np.abs(np.fft.rfft(audio * np.blackman(len(audio)))) ** 2
    hz = np.fft.rfftfreq(len(audio), 1 / RATE)
    assert abs(hz[power.argmax()] - 4186) < 150 and power[hz > 6500].max() < 1e-6 * power.max()


def test_a_draft_plays_every_labelled_note_however_long_ago_it_began():
    """Under loud playing, too. Its place in the piece's whole draft is the same to -30 dB."""
    notes = [(48, 30, 0, 12), *((81, 110, n / 2, n / 2 + 0.1) for n in range(24))]
    clips, whole = Clips([notes], 1, vary=False, length=6), Clips([notes], 12, vary=False)[0].audio
    assert max(clips.place(index)[1] for index in range(6)) > 8
    for index, clip in enumerate(clips):
        right = whole[round(clips.place(index)[1] * RATE) :][:RATE]
        assert error_db(clip.audio, right) < -30 and clip.roll[0, 48 - 21] == 30
        lowest, wanted = (np.fft.rfft(a * np.blackman(RATE))[125:136] for a in (clip.audio, right))
        assert np.abs(lowest - wanted).max() < 0.1 * np.abs(wanted).max()


@pytest.mark.parametrize(
    "music",
    [
        [Note(48, 120, 0.5, 0.7), Note(48, 15, 2, 2.2), Pedal(0.2, 6)],
        [Note(48, 100, 0.5, 1), Pedal(0.7, 6, "sostenuto")],
        [Note(48, 120, 0.5, 1), Pedal(0.2, 2), Pedal(2.04, 6), Pedal(0.05, 0.1, depth=30)],
    ],
    ids=["struck again", "sostenuto", "caught by the pedal"],
)
def test_a_draft_has_the_ring_of_strikes_whose_labels_are_over(music):
    clips, whole = Clips(music, 1, vary=False, length=50), Clips(music, 8, vary=False)[0].audio
    start = clips.place(19)[1]
    assert 2.5 < start < 3.5
    right = whole[round(start * RATE) :][:RATE]
    assert db(right) > -65 and error_db(clips[19].audio, right) < -30


def test_one_source_needs_no_list(here):
    notes, file = np.array([(60, 80, 0, 0.3)]), mido.MidiFile("tune.mid")
    lists = notes.tolist(), list(notes), [Pedal(0, 1), Note(60, 80, 0, 0.3)], list(file)
    for source in notes, file, gcnsynth.midi.load(notes), pieces.TUNE, Path("tune.mid"), *lists:
        assert same(Clips(source, 0.2, vary=False)[0], Clips([source], 0.2, vary=False)[0])
    assert len(Clips(np.array(["tune.mid"] * 3), 60)) == 3


def test_the_labels_are_those_of_the_whole_piece(music):
    clips, whole = Clips([SCALE], 1, vary=False, length=12), gcnsynth.labels(SCALE)["notes"]
    whole = np.array([[n[name] for name in ("key", "velocity", "onset", "offset")] for n in whole])
    ringing = moved = 0
    for index, clip in enumerate(clips):
        start = clips.place(index)[1]
        notes = whole - (0, 0, start, start)
        notes = notes[(notes[:, 2] < 1) & (notes[:, 3] > 0)]
        np.testing.assert_allclose(rows(clip.notes), notes, atol=1e-5)
        ringing += bool(start > 0.5 and clip.roll[0, 36 - 21] == 100)

        roll, frames = np.zeros((100, 88)), np.arange(100) / 100
        for key, velocity, onset, offset in notes:
            roll[(onset < frames + 0.01) & (offset > frames), int(key) - 21] = velocity
        assert np.array_equal(clip.roll, roll)

        pedals = [(64, 127 * (0.2 < start < 4), 0), (66, 0, 0), (67, 90 * (2 < start < 3), 0)]
        changes = (64, 127, 0.2), (67, 90, 2), (67, 0, 3), (64, 0, 4)
        pedals += [(*what, time - start) for *what, time in changes if 0 < time - start < 1]
        np.testing.assert_allclose(rows(clip.pedals), pedals, atol=1e-5)
        moved += len(pedals) > 3
    assert ringing > 2 and moved > 2


def test_on_any_piano_the_sound_starts_at_the_label():
    clips = Clips([[(72, 100, 0.3, 0.4)]], 0.5, length=4)
    sounds = [clip.audio for clip in clips]
    assert len({each.tobytes() for each in sounds}) == 4
    for audio in sounds:
        heard = np.argmax(np.abs(audio) > 0.05 * np.abs(audio).max()) / RATE
        assert 0.3 <= heard < 0.325


def test_the_densest_clip_loses_no_note():
    cluster = [(key, 60, 0.4 + key / 1000, 0.6) for key in range(21, 109)]
    assert len(rows(Clips([cluster], 1, vary=False)[0].notes)) == 88


def test_a_seed_and_an_index_decide_a_clip(music, backend):
    clips = Clips(music, 0.5, seed=3, backend=backend)
    third = clips[2]
    again = Clips(music, 0.5, seed=3, length=1000, backend=backend)
    assert same(again.__getitems__([5, 2])[1], third)
    assert same(pickle.loads(pickle.dumps(clips))[np.int64(2)], third)
    assert not np.array_equal(Clips(music, 0.5, seed=4, backend=backend)[2].audio, third.audio)


def _fetch(clips, indices, answers):
    answers.send((clips.__getitems__(indices), [each.pid for each in psutil.Process().children()]))


def _ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_spawned_daemon_gets_the_same_clip(music):
    """This is how PyTorch's loader starts its workers on Windows and macOS."""
    clips = Clips(music, 0.5, backend="cpu")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert same(pool.apply(clips.__getitem__, [1]), clips[1])


@not_on_windows("fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_daemons_get_the_same_clips_after_the_parent_has_played(music, backend):
    """This is how PyTorch's loader starts its workers."""
    clips, context = Clips(music, 0.5, backend=backend), multiprocessing.get_context("fork")
    right, batches = [clips[0], clips[1]], clips.batches(1)
    next(batches)
    for index in 0, 1:
        ours, theirs = context.Pipe()
        worker = context.Process(target=_fetch, args=(clips, [index], theirs), daemon=True)
        worker.start()
        assert ours.poll(120)
        (clip,), (stand_in,) = ours.recv()
        worker.join()
        assert same(clip, right[index])
        until(lambda pid=stand_in: _ended(pid))
    assert len(list(islice(batches, 4))) == 4  # The forks have left the parent's workers alone.


def run(program):
    """As a script with no `if __name__ == "__main__"`."""
    Path("train.py").write_text(program)
    done = subprocess.run([sys.executable, "train.py"], capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stderr) == (0, "")


def test_pytorchs_loader_takes_it_as_it_is(music):
    pytest.importorskip("torch")
    run("""
import gcnsynth, torch
clips = gcnsynth.Clips("music", 0.5, length=16)
torch.zeros(1, device="cuda" if torch.cuda.is_available() else "cpu")
for _ in "before", "after the parent has played":
    first, second = torch.utils.data.DataLoader(clips, batch_size=8, num_workers=2)
    assert first.audio.shape == (8, 8000) and first.roll.shape == (8, 50, 88)
    assert all((a[1].numpy() == b).all() for a, b in zip(second, clips[9], strict=True))
""")


def test_a_plain_script_may_stop_among_its_batches_and_imports_no_torch(music):
    run("""
import sys, gcnsynth
batches = gcnsynth.Clips("music", 0.5, vary=False, length=10**9).batches(2)
assert next(batches).audio.any() and "torch" not in sys.modules
""")


def test_batches_hold_every_clip_in_order(music, backend):
    clips = Clips(music, 0.5, vary=False, length=7, backend=backend)
    batches = list(clips.batches(3))
    assert [len(batch.audio) for batch in batches] == [3, 3, 1]
    assert batches[0].audio.flags.writeable
    assert same(
        map(np.concatenate, zip(*batches, strict=True)), map(np.stack, zip(*clips, strict=True))
    )


def test_varied_batches_repeat_with_any_number_of_workers(backend):
    clips = Clips([[(60, 80, 0, 0.1)]], 0.2, length=6, backend=backend)
    one, two = (np.concatenate([b.audio for b in clips.batches(2, workers=n)]) for n in (1, 2))
    assert np.array_equal(one, two) and len(np.unique(one, axis=0)) == 6


def test_the_pool_has_128_pianos_and_one_is_new_for_every_64_clips():
    tasks = list(batching._tasks(repeat((None, 0), 64 * 320), 64, 0, True))
    assert all(len({crop.piano for _, crop in task}) in (16, 17) for task in tasks)
    slots, pianos = zip(*((slot, crop.piano) for task in tasks for slot, crop in task), strict=True)
    assert len(set(slots)) == 128 and abs(len(set(pianos)) - 128 - 320) <= 8


def test_a_clip_of_a_batch_is_played_by_the_piano_of_its_slot(music, backend, monkeypatch):
    """Two slots in each share, which are renewed within a batch, after two clips."""
    monkeypatch.setattr(batching, "_SHARES", 1)
    monkeypatch.setattr(batching, "_SLOTS", 2)
    monkeypatch.setattr(batching, "_USES", 2)
    clips = Clips(music, 0.2, length=6, backend=backend)
    (task,) = batching._tasks(map(clips._place, range(6)), 6, 0, True)
    crops = [crop for _, crop in task]
    assert len({crop.piano for crop in crops}) == 4
    assert same(next(clips.batches(6)), playing.play(clips._recipe, crops))


@pytest.fixture
def children():
    """The processes that the test has started."""
    before = set(psutil.Process().children())
    return lambda: set(psutil.Process().children()) - before


def test_workers_work_ahead_but_not_far_and_end_with_the_generator(music, monkeypatch, children):
    clips, asked = Clips(music, 0.2, vary=False, length=10**9), []
    place = clips._place
    monkeypatch.setattr(clips, "_place", lambda index: asked.append(index) or place(index))
    batches = clips.batches(1, workers=2)
    next(batches)
    assert 5 < len(asked) < 15 and len(children()) == 3
    del batches
    assert not children()


def test_a_killed_worker_or_a_wrong_back_end_is_an_error(music, children):
    batches = Clips(music, 0.2, vary=False, length=100).batches(1, workers=1)
    next(batches)
    children().pop().kill()
    with pytest.raises(BackendError, match="worker process was killed"):
        list(batches)
    assert not children()
    with pytest.raises(OptionError, match="no back end 'tpu'"):
        next(Clips(music, vary=False, backend="tpu").batches(1))


def test_memory_stays_flat(children):
    """Batches under way come and go, by up to 3 MB. Keeping the audio alone would add 10 MB."""
    clips = Clips([[(100, 80, 0, 0.02)]], 0.5, vary=False, length=10**6)
    batches, sizes = clips.batches(5, workers=1), []
    tracemalloc.start()
    for _ in range(2):
        assert sum(len(batch.audio) for batch in islice(batches, 60)) == 300
        theirs = sum(each.memory_info().rss for each in children())
        sizes.append((tracemalloc.get_traced_memory()[0], theirs))
    tracemalloc.stop()
    assert (np.diff(sizes, axis=0) < (5_000_000, 20_000_000)).all(), sizes


@pytest.mark.parametrize("copies", [1, 48])  # Many files are read by several processes.
def test_a_damaged_file_is_named_once_and_passed_over(music, copies):
    bad = {"junk.mid": b"junk", "cut.mid": SCALE[:-30], "rests.mid": piece(pedal(0, 9))}
    pieces.make(bad)
    with pytest.warns(GcnsynthWarning) as caught:
        clips = Clips([*bad, "gone.mid", *["tune.mid"] * copies, "junk.mid"], 0.5, vary=False)
        assert all(clips[index].audio.any() for index in range(3))
    assert [str(each.message).split(":")[0] for each in caught] == [*bad, "gone.mid"]
    assert caught[0].filename == __file__ and len(clips) == 3 * copies


def test_the_files_are_needed_only_at_first(here):
    clips = Clips(here.glob("*.mid"), 0.5, vary=False)
    Path("tune.mid").unlink()
    assert clips[0].audio.any()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"files": []}, MidiError, "no music for clips: no files"),
        ({"files": "gone"}, MidiError, "gone: No such file"),
        ({"seconds": 0}, OptionError, "seconds must be over 0"),
        ({"seconds": float("nan")}, OptionError, "seconds must be over 0"),
        ({"frame_rate": 0}, OptionError, "frame_rate must be"),
        ({"seed": -1}, OptionError, "seed must be a whole number"),
        ({"length": 0}, OptionError, "length must be"),
        ({"vary": 2}, OptionError, "strength from 0 to 1"),
        ({"rate": 16}, OptionError, "rate must be"),
        ({"sr": 8000}, TypeError, "'sr'.*rate"),
    ],
)
def test_bad_arguments_are_named(music, options, error, words):
    with pytest.raises(error, match=words):
        Clips(**{"files": music} | options)


def test_a_bad_batch_size_is_refused_at_once(music):
    with pytest.raises(OptionError, match="n must be a whole number from 1"):
        Clips(music).batches(0)
