"""Takes the manual's picture: `PYTHONPATH=tests python -m gui.picture docs/gui.png`."""

import os
import sys
import tempfile

from gui import driver
from live import rig
from live.music import PEDAL_DOWN, on

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data, driver.chromium() as browser:
        os.environ["XDG_DATA_HOME"] = data
        with rig.Server() as server:
            card, keyboard = rig.Recorder(server), rig.Keyboard(server)
            words = "gui", "--no-browser", "--audio", "recorder", "--midi-api", "jack"
            with rig.Command(server.env, *words) as command:
                window = driver.Window(browser, driver.address(command))
                driver.said(command, "gcnsynth: ready")
                keyboard.send(PEDAL_DOWN, *(on(key, 100) for key in (37, 49, 56, 61, 64, 68)))
                card.take(1)
                window.page.screenshot(path=sys.argv[1])
