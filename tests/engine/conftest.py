import pytest

from gcnsynth.backends.opencl.program import find_devices


@pytest.fixture(scope="session")
def gpu():
    if not (devices := find_devices("gpu")):
        pytest.skip("no OpenCL GPU")
    return devices[0]


@pytest.fixture(params=["cpu", "gpu"])
def backend(request):
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    return request.param
