import os
import shutil
import subprocess
import sys
from pathlib import Path

import soundfile

from gcnsynth.backends.gcn.codeobject import TARGETS

ROOT = Path(__file__).parent.parent


def test_the_wheel_renders_the_demo_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    site = tmp_path / "site"
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), site, "zip")
    assert {path.stem.removeprefix("piano-") for path in site.rglob("*.hsaco")} == set(TARGETS)
    assert (site / "gcnsynth" / "gui" / "parts" / "keybed.js").exists()

    code = (
        "from gcnsynth.system import resources; print(resources.DEMO)\n"
        "from gcnsynth.cli.main import main\n"
        "raise SystemExit(main('render moonlight.mid -o out.wav --duration 3 --tail 0'.split()))"
    )
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(site))
    assert "the demo that comes with gcnsynth" in done.stderr
    audio, rate = soundfile.read(tmp_path / "out.wav")
    assert (audio.shape, rate) == ((144000, 2), 48000)
    assert abs(audio).max() > 1e-3
