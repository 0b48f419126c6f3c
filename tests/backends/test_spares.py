"""The pool of closed engines' memory."""

import threading

from gcnsynth.backends.spares import SparePool


def test_the_newest_of_a_kind_is_taken_once_and_the_oldest_make_way():
    pool = SparePool()
    for kind, item in ("a", 1), ("a", 2), ("b", 3), ("a", 4):
        pool.keep(kind, item, 10, most_bytes=30)
    assert [pool.take(kind) for kind in "aaabb"] == [4, 2, None, 3, None]
    pool.keep("a", 5, 99, most_bytes=30)
    assert pool.take("a") == 5


def test_a_piano_may_be_closed_by_the_garbage_collector_in_the_middle_of_a_call():
    pool, taken = SparePool(), []

    class Interrupted(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            pool.keep("b", "collected")
            return str(self) == other

    pool.keep("a", "spare")
    thread = threading.Thread(target=lambda: taken.append(pool.take(Interrupted("a"))), daemon=True)
    thread.start()
    thread.join(10)
    assert taken == ["spare"]
    assert pool.take("b") == "collected"
