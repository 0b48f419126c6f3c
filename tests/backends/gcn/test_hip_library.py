"""The binding against AMD's own library and headers. docs/dev/gcn.md says where to get them."""

import ctypes
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from gcnsynth.backends.gcn import cards, hip
from gcnsynth.errors import BackendError


@pytest.fixture
def library():
    """Loading it finds every function."""
    try:
        return hip.load()
    except BackendError as error:
        if "has no" in str(error) and "Cooperative" not in str(error):
            raise
        pytest.skip(str(error))


def test_the_library_answers(library):
    assert library.get("hipRuntimeGetVersion") >= 50_500_000
    with pytest.raises(hip.HipError, match=r"hipSetDevice failed with hipError\w+Device"):
        library.call("hipSetDevice", 10_000)


@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="this machine has an AMD card")
def test_without_a_card_the_message_names_the_fix(library):
    with pytest.raises(BackendError, match=r"HIP finds none.*/dev/kfd.*--backend gpu"):
        cards.find_cards()


def test_signatures_and_constants_match_the_headers():
    folders = [root / "include" for root in [*hip.rocm_roots(), Path("/usr")]]
    folder = next((f for f in folders if (f / "hip/hip_runtime_api.h").exists()), None)
    if folder is None or not shutil.which("cc"):
        pytest.skip("needs a C compiler and HIP's headers (Debian 13: libamdhip64-dev)")

    def cc(mode, source):
        command = ["cc", mode, "-D__HIP_PLATFORM_AMD__", f"-I{folder}", "-x", "c", "-"]
        source = f"#include <stddef.h>\n#include <hip/hip_runtime_api.h>\n{source}"
        done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    header = cc("-E", "")
    if "hipModuleLaunchCooperativeKernel" not in header:
        pytest.skip("HIP's headers are older than 5.5")
    claims = [f"{name} == {value}" for name, value in hip.CONSTANTS.items()]
    claims += [
        "sizeof(hipError_t) == sizeof(int)",
        f"sizeof(hipDeviceProp_t) <= {hip.PROPERTY_BYTES}",
        f"sizeof(((hipDeviceProp_t *)0)->name) == {hip.NAME_BYTES}",
        f"offsetof(hipDeviceProp_t, gcnArchName) >= {hip.NAME_BYTES}",
    ]
    for name, ours in hip.SIGNATURES.items():
        theirs = re.search(rf"hipError_t\s+{name}(?:R0600)?\s*\((.*?)\)", header, re.DOTALL)[1]
        for kind, parameter in zip(ours, theirs.split(","), strict=True):
            c_type = re.sub(r"\w+\s*$", "", parameter).strip()
            pointer = kind not in (ctypes.c_int, ctypes.c_uint, ctypes.c_size_t)
            claims.append(f"sizeof({c_type}) == {ctypes.sizeof(kind)}")
            claims.append(f"(__builtin_classify_type(({c_type})0) == 5) == {pointer:d}")
            if hasattr(kind, "contents"):
                claims.append(f"sizeof(*({c_type})0) == {ctypes.sizeof(kind._type_)}")
    cc("-fsyntax-only", "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims))
