"""Sound cards (`audio`, `output`), MIDI ports (`ports`), and the playing that joins them."""

from collections.abc import Sequence


def matching(part: str, names: Sequence[str]) -> list[str]:
    """The device names that hold `part`, in any case. A whole name picks only itself."""
    part = part.casefold()
    whole = [name for name in names if name.casefold() == part]
    return whole or [name for name in names if part in name.casefold()]
