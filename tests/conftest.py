import uuid
from pathlib import Path

import pieces
import pytest
import systems

from gcnsynth.backends.opencl import program
from gcnsynth.cli.main import main
from gcnsynth.system import resources


def pytest_configure():
    if systems.WINDOWS:  # This loads the C++ library, which symusic expects the system to have.
        program.find_devices("cpu")


@pytest.fixture(autouse=True, scope="session")
def compiled_kernel():
    """Otherwise whichever command came first would say that it compiles the kernel."""
    for device in program.find_devices("cpu")[:1]:
        program.build(device, program.shape_for(device))


@pytest.fixture(autouse=True)
def data_folder(tmp_path_factory, monkeypatch):
    """No test, and no command that it starts, reads or writes the user's own takes and state."""
    home = tmp_path_factory.getbasetemp() / "data" / uuid.uuid4().hex
    monkeypatch.setenv("XDG_DATA_HOME", str(home))
    monkeypatch.setenv("WIN_PD_OVERRIDE_APPDATA", str(home))
    assert resources.data_folder() == home / "gcnsynth"
    return resources.data_folder()


@pytest.fixture(scope="session")
def gpu():
    if not (devices := program.find_devices("gpu")):
        pytest.skip("no OpenCL GPU")
    return devices[0]


@pytest.fixture(params=["cpu", "gpu", "gpu-portable"])
def backend(request):
    if request.param != "cpu":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The current folder, which holds only tune.mid."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tune.mid").write_bytes(pieces.TUNE)
    return Path()


@pytest.fixture
def command(here, capfd):
    """Runs `gcnsynth render` in this process, checks its status, and returns what it said."""

    def run(*words, status=0):
        actual = main(["render", "--backend", "cpu", *map(str, words)])
        said = capfd.readouterr()
        assert actual == status, said.err
        assert not said.out
        return said.err.splitlines()

    return run


@pytest.fixture
def batch(command):
    """Renders into out/, and returns how many files were rendered, skipped and failed."""

    def run(*words, status=0):
        last = command(*words, "-o", "out/", status=status)[-1]
        return tuple(int(clause.split()[0]) for clause in last.partition(" ")[2].split(", "))

    return run


@pytest.fixture
def spawn(here):
    """Starts the command in a process that does not outlast the test."""
    processes = []

    def start(*words, **options):
        processes.append(pieces.start(*words, **options))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture(scope="session")
def tune():
    return pieces.render(pieces.TUNE)
