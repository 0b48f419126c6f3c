"""`doctor` names the fix that holds on each system. The systems are pretended."""

import sys
from types import SimpleNamespace

import pytest

from gcnsynth.backends.gcn import hip
from gcnsynth.backends.opencl import program
from gcnsynth.cli import doctor
from gcnsynth.cli.doctor import Verdict
from gcnsynth.live import audio
from gcnsynth.system import advice

SYSTEMS = {
    "Windows": ("win32", "AMD64", "", "11"),
    "Apple silicon": ("darwin", "arm64", "", "24.1.0"),
    "Intel Mac": ("darwin", "x86_64", "", "22.6.0"),
    "Linux": ("linux", "x86_64", "glibc", "6.1.0"),
    "Arm": ("linux", "aarch64", "glibc", "6.1.0"),
    "musl": ("linux", "x86_64", "", "6.1.0"),
    "WSL": ("linux", "x86_64", "glibc", "5.15.1-microsoft-standard-WSL2"),
}
LINUX_ONLY = "Debian", "RUSTICL", "PipeWire", "ROCm", "jackd"


@pytest.fixture
def system(request, monkeypatch):
    """A machine of that kind which has no driver, and whose C libraries do not load."""
    name, machine, libc, release = SYSTEMS[request.param]
    facts = {"machine": lambda: machine, "libc_ver": lambda: (libc, ""), "release": lambda: release}
    monkeypatch.setattr(advice, "platform", SimpleNamespace(**facts))
    for module in advice, audio, hip:
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform=name, modules={}))
    monkeypatch.setattr(hip, "load", hip.load.__wrapped__)
    monkeypatch.setattr(program, "find_devices", lambda kind: [])
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    return name


def fix(check):
    ((verdict, text),) = doctor.CHECKS[check]()
    assert verdict == Verdict.MISSING
    return text


@pytest.mark.parametrize(
    ("system", "cpu", "gpu", "portaudio"),
    [
        (
            "Windows",
            "pip install intel-opencl-rt",
            "from AMD, Intel or NVIDIA",
            "reinstall sounddevice",
        ),
        (
            "Apple silicon",
            "has none, so use --backend gpu",
            "macOS has the driver",
            "reinstall sounddevice",
        ),
        (
            "Intel Mac",
            "conda-forge pyopencl pocl",
            "ocl_icd_wrapper_apple",
            "reinstall sounddevice",
        ),
        (
            "Linux",
            "pip install pocl-binary-distribution",
            "RUSTICL_ENABLE=radeonsi",
            "libportaudio2",
        ),
        ("Arm", "pocl-opencl-icd", "RUSTICL_ENABLE", "libportaudio2"),
        ("musl", "none for musl: install PoCL", "RUSTICL_ENABLE", "Alpine: portaudio"),
        ("WSL", "pip install pocl-binary-distribution", "on Windows itself", "libportaudio2"),
    ],
    indirect=["system"],
    ids=SYSTEMS,
)
def test_each_system_gets_its_own_fix(system, cpu, gpu, portaudio):
    fixes = [fix("cpu"), fix("gpu"), fix("audio")]
    assert cpu in fixes[0] and gpu in fixes[1] and portaudio in fixes[2]
    assert ("pip install pocl" in fixes[0]) == cpu.startswith("pip install pocl")
    if system != "linux":
        assert "only on Linux" in fix("gcn")
        said = " ".join([*fixes, fix("gcn"), advice.jack()])
        assert [word for word in (*LINUX_ONLY, "Homebrew") if word in said] == []


@pytest.mark.parametrize("system", ["Linux"], indirect=True)
@pytest.mark.parametrize(
    ("vendor", "kind", "advised"),
    [
        ("0x10de", "0x030000", False),
        ("0x1002", "0x040300", False),
        ("0x1002", "0x030000", True),
        ("0x1002", "0x038000", True),
        ("0x1002", "0x120000", True),
    ],
    ids=["NVIDIA", "AMD's sound", "Radeon", "MI100", "accelerator"],
)
def test_rocm_is_advised_only_for_an_amd_card(system, monkeypatch, tmp_path, vendor, kind, advised):
    (device := tmp_path / "pci" / "device").mkdir(parents=True)
    (device / "vendor").write_text(f"{vendor}\n")
    (device / "class").write_text(f"{kind}\n")
    monkeypatch.setattr(hip, "rocm_roots", list)
    monkeypatch.setattr(hip, "_FILES", ["libabsent.so"])
    monkeypatch.setattr(hip, "_PCI_DEVICES", device.parent)
    monkeypatch.setattr(hip, "_DRIVER", tmp_path / "kfd")
    assert ("install ROCm" in fix("gcn")) == advised != ("shows no AMD card" in fix("gcn"))
    (tmp_path / "kfd").touch()  # A container may have the driver, and no list of devices.
    assert "install ROCm" in fix("gcn")


@pytest.mark.parametrize("system", ["Arm"], indirect=True)
def test_condas_pocl_on_arm_comes_with_the_variable_that_it_needs(system):
    assert "OCL_ICD_VENDORS=" in fix("cpu")


@pytest.mark.parametrize("system", ["musl"], indirect=True)
def test_a_missing_libsndfile_is_named(system, monkeypatch, tmp_path):
    (tmp_path / "soundfile.py").write_text("raise OSError('sndfile library not found')")
    monkeypatch.syspath_prepend(tmp_path)
    for name in "soundfile", "gcnsynth.files.compressed":
        monkeypatch.delitem(sys.modules, name, raising=False)
    assert "Alpine: libsndfile" in fix("formats")
