import os
import shutil
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

import pytest
import soundfile
from packaging.requirements import Requirement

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


def built_metadata(folder, platform):
    """The name and the requirements of a wheel that is built where pip takes this platform's."""
    code = (
        f"from packaging import tags; tags.platform_tags = lambda: iter([{platform!r}])\n"
        f"from hatchling.build import build_wheel; print(build_wheel({str(folder)!r}))"
    )
    name = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip()
    (wheel,) = distributions(path=[str(folder / name)])
    return name, [Requirement(each) for each in wheel.requires]


@pytest.mark.parametrize(
    ("built_on", "tag", "drivers"),
    [
        (
            "manylinux_2_28_x86_64",
            "any",
            {"win32": "intel-opencl-rt", "linux": "pocl-binary-distribution"},
        ),
        ("musllinux_1_2_x86_64", "musllinux_1_2_x86_64", {"win32": "intel-opencl-rt"}),
    ],
)
def test_each_system_is_sent_only_to_a_driver_that_has_a_wheel_for_it(
    tmp_path, built_on, tag, drivers
):
    name, requirements = built_metadata(tmp_path, built_on)
    assert name.endswith(f"py3-none-{tag}.whl")
    assert "pyopencl" in {each.name for each in requirements}
    for system, machine in [
        ("win32", "AMD64"),
        ("linux", "x86_64"),
        ("linux", "aarch64"),
        ("darwin", "arm64"),
        ("darwin", "x86_64"),
    ]:
        place = {"sys_platform": system, "platform_machine": machine, "extra": ""}
        special = [
            each.name for each in requirements if each.marker and each.marker.evaluate(place)
        ]
        special = [each for each in special if each != "pytools"]
        assert special == ([drivers[system]] if system in drivers and machine != "aarch64" else [])
