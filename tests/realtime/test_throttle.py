"""The thread that opens pianos runs only when the audio callback allows it."""

import threading

from gcnsynth.realtime.scheduling import Throttle


def test_a_throttled_thread_makes_no_call_until_a_window_opens():
    throttle, started, done = Throttle(), threading.Event(), threading.Event()

    def work():
        started.set()
        throttle.apply_to_this_thread()
        done.set()

    threading.Thread(target=work, daemon=True).start()
    assert started.wait(60)
    assert not done.wait(0.05)
    throttle.open(period_s=3600)
    assert done.wait(60)
