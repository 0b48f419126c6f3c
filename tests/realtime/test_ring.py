"""The ring between processes, and the fence that keeps its rows and counts in order."""

import numpy as np

from gcnsynth.realtime import ring as ring_module
from gcnsynth.realtime.child import Child
from gcnsynth.realtime.ring import Ring

ROWS = np.arange(1, 60_001).repeat(4).reshape(-1, 4)


def write_all(link, ring):
    rows = ROWS
    while len(rows):
        rows = rows[ring.write(rows[:100]) :]
    link.recv()


def test_rows_cross_between_processes_whole_and_in_order():
    ring, read = Ring(1021, 4, np.int64), []
    with Child("writing", write_all, ring) as child:
        while ring.taken < len(ROWS):
            assert not list(child.receive())  # it raises if the writer has died
            if len(rows := ring.read(77)):
                read.append(rows)
    assert np.array_equal(np.concatenate(read), ROWS)


def test_a_fence_stands_between_the_rows_and_each_count(monkeypatch):
    ring, seen = Ring(4, 1, np.int64), []
    monkeypatch.setattr(ring_module, "_fence", lambda: seen.append((ring._rows[0, 0], len(ring))))
    ring.write(np.array([[7]]))
    assert seen == [(7, 0)]  # the row is stored, and not yet counted
    ring.read()
    assert seen[1:] == [(7, 1), (7, 1)]  # before the copy, and before its place is given back
