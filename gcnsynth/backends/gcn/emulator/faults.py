"""The ways in which the emulator stops."""

from gcnsynth.errors import BackendError


class EmulatorError(BackendError):
    """The emulator was asked for something that it cannot do."""


class Violation(EmulatorError):
    """An instruction broke a rule. The machine adds the place and raises a `KernelFault`."""


class KernelFault(EmulatorError):
    """A wave did something that hardware would get wrong, or might."""

    def __init__(self, wave: int, pc: int, label: str, instruction: str, cause: str) -> None:
        super().__init__(wave, pc, label, instruction, cause)
        self.wave = wave
        self.pc = pc
        self.label = label
        self.instruction = instruction
        self.cause = cause

    def __str__(self) -> str:
        place = f"wave {self.wave} at {self.pc:#x} ({self.label})"
        return f"{place}, `{self.instruction}`: {self.cause}"
