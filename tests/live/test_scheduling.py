"""What the audio's threads ask of Linux where they get no real-time priority."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gcnsynth.system.process import cores

SHOWN = Path("/proc/self/sched")
PROGRAM = """
import os
from gcnsynth.realtime import scheduling

scheduling._PRIORITY = 0  # which is refused, as any is to most users
os.nice(1)
scheduling.keep_responsive()
print(os.nice(0), open("/proc/self/sched").read())
"""


@pytest.mark.skipif(
    sys.platform != "linux"
    or not SHOWN.exists()
    or tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < (6, 12),
    reason="needs Linux 6.12",
)
def test_they_take_short_turns_and_keep_their_niceness():
    shown = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert re.search(r"se\.slice\s+:\s+100000\n", shown)
    assert int(shown.split()[0]) == min(os.nice(0) + 1, 19)


SHARING = """
import os, threading
from gcnsynth.realtime import scheduling

def show(step):
    step()
    print(*os.sched_getaffinity(0))

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
building = threading.Thread(target=show, args=[scheduling.avoid_audio_core])
building.start()
building.join()
show(scheduling.take_audio_core)
"""


@pytest.mark.skipif(sys.platform != "linux" or cores() < 2, reason="needs two cores on Linux")
def test_of_two_cores_one_is_for_builds_and_one_for_the_audio():
    shown = subprocess.check_output([sys.executable, "-c", SHARING], text=True)
    assert [int(line) for line in shown.splitlines()] == sorted(os.sched_getaffinity(0))[:2]
