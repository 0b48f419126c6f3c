"""`gcnsynth gcn build`: assembles the kernel."""

import argparse
from pathlib import Path

from gcnsynth.backends.gcn import contract
from gcnsynth.backends.gcn.build import build
from gcnsynth.backends.gcn.codeobject import TARGETS
from gcnsynth.backends.gcn.toolchain import disassemble
from gcnsynth.engine.options import Sound
from gcnsynth.errors import OptionError
from gcnsynth.files.atomic import replacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The target, and what to do with its code object."""
    add = parser.add_argument
    add("action", choices=["build"], help="assemble the kernel with LLVM")
    add("--target", choices=TARGETS, metavar="GFX", help=f"default: {Sound.gcn_target}")
    add("-o", "--output", type=Path, metavar="FILE", help="write the code object here")
    add("--disassemble", action="store_true", help="print LLVM's listing (gfx8 and later)")
    add("--update", action="store_true", help="rebuild all the objects that gcnsynth ships")


def run(args: argparse.Namespace) -> int:
    """Build one object, or all."""
    if args.update:
        if args.target or args.output or args.disassemble:
            raise OptionError("--update goes with no other option")
        for target in TARGETS:
            _write(contract.object_path(target), build(target))
        return 0
    if not (args.output or args.disassemble):
        raise OptionError("say what to do with the code object: -o FILE, --disassemble or --update")
    code_object = build(args.target or Sound.gcn_target)
    if args.output:
        _write(args.output, code_object)
    if args.disassemble:
        print(disassemble(code_object))
    return 0


def _write(path: Path, code_object: bytes) -> None:
    with replacing(path) as file:
        file.write(code_object)
