import pytest

from gcnsynth.backends.opencl import program


@pytest.fixture(autouse=True, scope="session")
def compiled_kernel():
    """Otherwise whichever command came first would say that it compiles the kernel."""
    for device in program.find_devices("cpu")[:1]:
        program.build(device, program.shape_for(device))
