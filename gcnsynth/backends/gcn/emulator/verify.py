"""Checks the decoder against LLVM, by assembling what it prints and comparing the bytes."""

from gcnsynth.backends.gcn.codeobject import read_code_object
from gcnsynth.backends.gcn.emulator.decode import decode
from gcnsynth.backends.gcn.emulator.faults import EmulatorError, Violation
from gcnsynth.backends.gcn.emulator.instruction import Instruction
from gcnsynth.backends.gcn.toolchain import assemble_text


def decode_all(code_object: bytes) -> list[Instruction]:
    """Decode the whole text of a code object. `str` of an instruction is its assembly."""
    code = read_code_object(code_object)
    instructions = []
    pc = code.text_start
    while pc < code.text_start + len(code.text):
        try:
            instructions.append(decode(code, pc))
        except Violation as violation:
            raise EmulatorError(f"cannot decode the word at {pc:#x}: {violation}") from None
        pc += instructions[-1].size
    return instructions


def check_decoding(code_object: bytes) -> list[Instruction]:
    """Return every instruction of a code object, or raise at the first that LLVM disagrees on."""
    code = read_code_object(code_object)
    instructions = decode_all(code_object)
    again = read_code_object(assemble_text("\n".join(map(str, instructions)), code.target.name))
    for instruction in instructions:
        start = instruction.pc - code.text_start
        span = slice(start, start + instruction.size)
        if code.text[span] != again.text[span]:
            raise EmulatorError(
                f"{code.text[span].hex()} at {instruction.pc:#x} decodes as `{instruction}`, "
                f"which LLVM encodes as {again.text[span].hex()}"
            )
    return instructions
