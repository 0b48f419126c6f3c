"""The emulator in the place of HIP."""

from gcnsynth.backends.gcn import contract
from gcnsynth.backends.gcn.codeobject import read_code_object
from gcnsynth.backends.gcn.emulator import Machine
from gcnsynth.backends.gcn.runtime import Bytes, Card, Runtime

_STEP = 4096  # instructions between two polls by the host
_LDS_BYTES = 65536  # of a compute unit


class EmulatedRuntime(Runtime):
    """The card runs only inside `running`, so its clock stands still while the host is away."""

    backend = "gcn-emulator"
    timeout_s = 3600.0
    autonomous = False

    def __init__(self, target: str, seed: int = 0, compute_units: int = 2) -> None:
        self.machine = Machine(target, seed, compute_units)
        clock_hz = 10**9 if self.machine.target.generation < 8 else 10**8
        self.card = Card("GCN emulator", target, compute_units, True, clock_hz, "none")
        self._code = b""

    def load(self, code_object: bytes) -> int:
        self._code = code_object
        return _LDS_BYTES // max(read_code_object(code_object).kernel(contract.KERNEL).lds_bytes, 1)

    def allocate(self, size: int, start: Bytes) -> int:
        address = self.machine.allocate(size)
        self.write(address, 0, start)
        return address

    def share(self, size: int) -> tuple[int, Bytes]:
        address = self.machine.allocate(size, host=True)
        return address, self.machine.view(address)

    def read(self, address: int, span: slice) -> Bytes:
        return self.machine.view(address)[span].copy()

    def write(self, address: int, offset: int, data: Bytes) -> None:
        self.machine.view(address)[offset : offset + len(data)] = data

    def launch(self, waves: int, arguments: bytes) -> None:
        self.machine.launch(self._code, contract.KERNEL, waves, arguments)

    def running(self) -> bool:
        return self.machine.run(_STEP)

    def close(self) -> None:
        """The machine's memory goes with this object."""
