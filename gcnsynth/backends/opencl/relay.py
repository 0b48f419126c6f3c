"""Parts a piano's tasks between two cores, so that little has to pass from one to the other."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcnsynth import layout
from gcnsynth.layout import BLOCK
from gcnsynth.tables import Tables


class Relay(NamedTuple):
    """The first core runs `cut` tasks of the `order`, and passes `rows` on to the second."""

    order: NDArray[np.intp]  # by stage
    cut: int
    rows: NDArray[np.uint32]

    def size(self, blocks: int, segment: int) -> int:
        """The most bytes that kernels/cores.cl passes on in a job of so many blocks."""
        row = -(-segment // BLOCK) * BLOCK + 4 * BLOCK * segment
        return -(-blocks // segment) * (4 * layout.CHANNELS * segment + len(self.rows) * row)


def relay_for(tables: Tables) -> Relay:
    """The first core plays the keys and sums them. The second starts with the banks that may be
    late, which are the body and the sympathetic strings, and goes on to the room."""
    late = tables.tasks["resampler"] != 0
    order = np.lexsort((late, tables.tasks["stage"]))
    tasks, last = tables.tasks[order], len(order) - 1
    # Only its hammer clears a strike row, so that must run on the core that fills it.
    keys = np.flatnonzero(tasks["kind"] == layout.KIND_HAMMER).max(initial=0) + 1
    cut = int(min(np.flatnonzero(late[order][keys:]).min(initial=last) + keys, last))
    # The rows that the later tasks read and do not write. The output has terms for each side.
    later = tasks[cut:]
    ends = later["first_term"] + later["terms"] * (1 + (later["kind"] == layout.KIND_OUTPUT))
    terms = (range(*each) for each in zip(later["first_term"].tolist(), ends.tolist(), strict=True))
    read = set(tables.terms["row"][[n for each in terms for n in each]].tolist())
    return Relay(order, cut, np.array(sorted(read - set(later["row"].tolist())), np.uint32))
