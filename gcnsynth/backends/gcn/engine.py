"""The engine for the assembly kernel, on a card or on the emulator."""

from collections import defaultdict

import numpy as np

from gcnsynth import layout
from gcnsynth.backends.arena import lay_out
from gcnsynth.backends.card_sharing import CardSharing
from gcnsynth.backends.gcn import contract
from gcnsynth.backends.gcn.runtime import Runtime
from gcnsynth.backends.interface import Request, State
from gcnsynth.backends.mailbox import LIFE_S, ResidentEngine, mailbox_size
from gcnsynth.errors import BackendError
from gcnsynth.tables import Tables

_BLOCKS_PER_UNIT = 128  # in a job, so that one takes as long on a small card as on a large one
_MOST_WAVES_PER_UNIT = 4  # one for each SIMD

# For real cards; each emulator is its own.
_card_sharing: defaultdict[int, CardSharing] = defaultdict(CardSharing)


def _waves_per_unit(occupancy: int) -> int:
    """Half of those that fit. The desktop's shaders need LDS and registers too, and the barrier
    hangs if one wave finds no room. HIP has also been known to overstate what fits."""
    return min(-(-occupancy // 2), _MOST_WAVES_PER_UNIT)


class GcnEngine(ResidentEngine):
    """Takes `runtime` over, and closes it.

    For tests, `waves` and `segment` can be set lower, and `code_object` replaces the shipped one.
    """

    patient = False  # if set, new launches wait for jobs until the end of their life

    def __init__(
        self,
        runtime: Runtime,
        tables: Tables,
        request: Request,
        *,
        waves: int | None = None,
        segment: int = contract.SEGMENT,
        code_object: bytes | None = None,
    ) -> None:
        assert 0 < segment <= contract.SEGMENT
        card = runtime.card
        self._runtime, self._closed = runtime, False
        self.backend, self.timeout_s = runtime.backend, runtime.timeout_s
        self.device = f"{card.name} ({card.target})"
        self.max_blocks = min(_BLOCKS_PER_UNIT * card.compute_units, request.max_blocks)
        arena, size = lay_out(tables, segment), mailbox_size(self.max_blocks)
        try:
            per_unit = runtime.load(code_object or contract.object_path(card.target).read_bytes())
            room = _waves_per_unit(per_unit) * card.compute_units
            self.waves = waves or min(room, arena.tasks)
            if not 0 < self.waves <= room:
                raise BackendError(
                    f"{self.device} has room for {room} waves of the kernel, "
                    f"and the barrier needs all {max(self.waves, 1)}"
                )
            self._arena_at = runtime.allocate(arena.size, arena.image)
            mailbox_at, mailbox = runtime.share(size)
        except BaseException:
            runtime.close()
            raise
        self._state = arena.state
        self._arguments = np.zeros((), contract.ARGUMENTS)
        self._arguments["arena"], self._arguments["mailbox"] = self._arena_at, mailbox_at
        launch = self._arguments["launch"]
        launch["waves"], launch["arena_bytes"] = self.waves, arena.size
        launch["slot_bytes"] = (size - layout.MAILBOX.itemsize) // layout.JOB_SLOTS
        launch["life_ticks"] = LIFE_S * card.clock_hz
        super().__init__(
            mailbox, _card_sharing[card.index] if runtime.autonomous else CardSharing()
        )

    def _launch(self, number: int, idle_s: float) -> None:
        launch = self._arguments["launch"]
        launch["number"] = number
        launch["idle_ticks"] = (LIFE_S if self.patient else idle_s) * self._runtime.card.clock_hz
        self._runtime.launch(self.waves, self._arguments.tobytes())

    def _running(self) -> bool:
        return self._runtime.running()

    def capture(self) -> State:
        self.stop()
        return self._runtime.read(self._arena_at, self._state)

    def restore(self, state: State) -> None:
        assert len(state) == self._state.stop - self._state.start
        self._clear_card()
        self._runtime.write(self._arena_at, self._state.start, state)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        if self._runtime.autonomous:
            self._retire()  # If this fails, the kernel keeps its memory: no other piano gets it.
        self._runtime.close()
