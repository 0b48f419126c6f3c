"""Children that are spawned, as they all are on Windows and macOS."""

from multiprocessing import active_children

from systems import CTRL_C, send
from waiting import until

from gcnsynth.realtime.child import Child


def test_ctrl_c_does_not_reach_a_child_that_is_still_importing():
    before = set(active_children())
    with Child("idle", repr):
        (process,) = set(active_children()) - before
        send(process, CTRL_C)
        until(lambda: process.exitcode is not None)
        assert process.exitcode == 0
