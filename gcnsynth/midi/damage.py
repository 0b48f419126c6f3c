"""A short account of what is wrong with a file."""

CUT_SHORT = "a track is cut short"


class Damage:
    """Keeps the first place of each kind of fault, so that a ruined file gives a few lines."""

    def __init__(self) -> None:
        self._faults: dict[str, tuple[int, int]] = {}

    def add(self, fault: str, byte: int, count: int = 1) -> None:
        """Record `count` cases of `fault`, the first of them at offset `byte` of the file."""
        first, earlier = self._faults.get(fault, (byte, 0))
        if byte != first or not earlier:  # a cut is seen from outside a track and from inside
            self._faults[fault] = (first, earlier + count)

    def lines(self) -> tuple[str, ...]:
        """Return one line for each kind of fault."""
        return tuple(
            f"byte {byte}: {fault}" + (f" ({count:,} times)" if count > 1 else "")
            for fault, (byte, count) in self._faults.items()
        )
