"""A piece is split into hands, and played into the live piano."""

import io
import queue
import time
from dataclasses import replace

import mido
import pytest
from live.music import PEDAL_DOWN, PEDAL_UP, off, on, write_midi
from waiting import TIMEOUT_S

from gcnsynth import MidiError
from gcnsynth.live import practice
from gcnsynth.live.practice import CHANNEL, LEFT, RIGHT, Accompanist, Cue, Piece, Transport


def notes(*keys, channel=0):
    """One each second, for half a second."""
    pairs = [((at, on(k, 90, channel)), (at + 0.5, off(k, channel))) for at, k in enumerate(keys)]
    return [event for pair in pairs for event in pair]


@pytest.fixture
def piece_of(tmp_path):
    def make(*tracks):
        files = [mido.MidiFile(write_midi(tmp_path / "a.mid", events)) for events in tracks]
        files[0].tracks = [file.tracks[0] for file in files]
        files[0].save(file=(data := io.BytesIO()))
        return Piece("a.mid", data.getvalue())

    return make


@pytest.mark.parametrize(
    ("tracks", "left"),
    [
        ([notes(72, 58), notes(40, 64)], {40, 64}),
        ([notes(72, 58) + notes(40, 64, channel=3)], {40, 64}),
        ([notes(72, 58) + notes(40, 64)], {40, 58}),
    ],
    ids=["tracks", "channels", "middle C"],
)
def test_the_hands_are_told_apart(piece_of, tracks, left):
    piece = piece_of(*tracks)
    assert {bar.key for bar in piece.bars if bar.hand == LEFT} == left
    assert {(bar.start, bar.end) for bar in piece.bars} == {(0, 0.5), (1, 1.5)}
    slow = piece.performance(0.5, {RIGHT})
    assert set(slow.messages[slow.messages[:, 0] >= 0x90, 1]) == left
    assert slow.duration == 3


def test_a_file_that_is_no_music_or_too_much_is_refused_by_name(piece_of, monkeypatch):
    with pytest.raises(MidiError, match=r"^notes\.txt: "):
        Piece("notes.txt", b"hello")
    monkeypatch.setattr(practice, "MOST_MESSAGES", 3)
    with pytest.raises(MidiError, match="too many"):
        piece_of(notes(60, 62))


def test_the_transport():
    slow = Transport(10, speed=0.5).toggled(100)
    assert slow.place_at(104) == 2
    assert slow.toggled(104).place_at(200) == 2
    assert not slow.playing(121)
    assert slow.toggled(121).place_at(123) == 1
    loop = slow.looping(100, (6, 4))
    assert [loop.place_at(now) for now in (100, 103, 105)] == [4, 5.5, 4.5]
    assert loop.moved(101, 1).loop == (4, 6)
    assert loop.moved(101, 8).loop is None
    assert loop.looping(101, (5, 5.01)).loop is None


class Listener:
    """Gives cues that began long ago, so that everything is due at once."""

    def __init__(self, piece):
        self.piece, self.posted, self.since = piece, queue.SimpleQueue(), time.perf_counter() - 50
        self.accompanist = Accompanist(lambda *each: self.posted.put(each))

    def cue(self, transport, goes_on=False):
        self.accompanist.cue(Cue(self.piece.times, self.piece.events, transport, goes_on))

    def hear(self, count):
        heard = [self.posted.get(timeout=TIMEOUT_S) for _ in range(count)]
        assert {status & 15 for _, (status, _, _) in heard} == {CHANNEL}
        return [(round(at - self.since, 3), (m[0] & 0xF0, *m[1:])) for at, m in heard]


def test_a_slow_loop_of_one_hand_takes_up_the_pedal_and_lets_go_at_its_end(piece_of):
    listener = Listener(piece_of([*notes(72, 74, 76), (0.2, PEDAL_DOWN)], notes(40, 41, 43)))
    listener.cue(Transport(2.5, 1, listener.since, 0.5, (1, 2.25), frozenset([LEFT])))
    heard = [each for each in listener.hear(18) if each[1] not in (off(41), off(43))]
    once = [
        (0, PEDAL_DOWN),
        (0, on(74)),
        (1, off(74)),
        (2, on(76)),
        (2.5, off(76)),
        (2.5, PEDAL_UP),
    ]
    assert heard[:12] == once + [(at + 2.5, message) for at, message in once]
    listener.cue(Transport())


def test_a_change_of_speed_holds_the_keys_and_a_pause_lifts_them(piece_of):
    listener = Listener(piece_of([(0, on(60)), (3000, off(60))]))
    listener.cue(playing := Transport(3000, 0, listener.since))
    assert listener.hear(1) == [(0, on(60))]
    listener.cue(replace(playing.at(time.perf_counter()), speed=0.5), goes_on=True)
    with pytest.raises(queue.Empty):
        listener.posted.get(timeout=0.2)
    listener.cue(Transport(3000, 50))
    assert listener.hear(1)[0][1] == off(60)
