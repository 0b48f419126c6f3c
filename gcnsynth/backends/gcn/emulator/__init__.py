"""A strict emulator of the GCN instructions that gcnsynth uses. See docs/dev/gcn-emulator.md."""

from gcnsynth.backends.gcn.emulator.faults import EmulatorError, KernelFault
from gcnsynth.backends.gcn.emulator.isa import Unit
from gcnsynth.backends.gcn.emulator.machine import Executed, Machine
from gcnsynth.backends.gcn.emulator.verify import check_decoding, decode_all

__all__ = [
    "EmulatorError",
    "Executed",
    "KernelFault",
    "Machine",
    "Unit",
    "check_decoding",
    "decode_all",
]
