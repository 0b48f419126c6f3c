"""Assembles the kernel, with the constants and records of `layout` as its symbols."""

import tempfile
from pathlib import Path

import numpy as np

from gcnsynth import layout
from gcnsynth.backends.gcn import contract
from gcnsynth.backends.gcn.toolchain import assemble


def build(target: str, folder: Path = contract.FOLDER) -> bytes:
    """The code object for a target, from the sources in `folder`."""
    with tempfile.TemporaryDirectory() as generated:
        Path(generated, "layout.inc").write_text(layout_include(target), encoding="utf-8")
        return assemble(folder / f"{contract.KERNEL}.s", target, [Path(generated)])


def layout_include(target: str) -> str:
    """The text of layout.inc."""
    constants = layout.CONSTANTS | {"SEGMENT": contract.SEGMENT}
    records = layout.RECORDS | {"LAUNCH": contract.LAUNCH, "ARGUMENTS": contract.ARGUMENTS}
    lines = [f".set {name}, {value}" for name, value in constants.items()]
    for name, record in records.items():
        lines += _record_lines(name, record)
    lines += [".macro with_target_name user", f"\\user {target}", ".endm"]
    return "\n".join(lines) + "\n"


def _record_lines(name: str, record: np.dtype[np.void]) -> list[str]:
    """Byte offsets like `TASK_row`, and a macro that names the registers that hold a record."""
    offsets = {field: place[1] for field, place in (record.fields or {}).items()}
    return [
        f".set {name}_SIZE, {record.itemsize}",
        *(f".set {name}_{field}, {offset}" for field, offset in offsets.items()),
        f".macro name_{name}_fields first",
        *(f".set \\first\\()_{field}, \\first + {at // 4}" for field, at in offsets.items()),
        ".endm",
    ]
