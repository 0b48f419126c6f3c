"""Steps that stop a wave: the global barrier and the end of the program."""

from gcnsynth.backends.gcn.emulator.faults import Violation
from gcnsynth.backends.gcn.emulator.instruction import M0, Instruction
from gcnsynth.backends.gcn.emulator.wave import Dispatch, Mode, Step, Wave, first_lane

_MEM_VIOL = 1 << 8  # in TRAPSTS
_REFUSAL_CHANCE = 1 / 8  # before gfx9, where software has to retry


def barrier(instruction: Instruction, mode: Mode) -> Step:
    code = instruction.sources[0].code

    def step(wave: Wave) -> None:
        dispatch = wave.dispatch
        if resource := ((wave.s[M0] >> 16) + instruction.offsets[0]) % 64:
            raise Violation(f"M0 and the offset select GWS resource {resource}; only 0 is set up")
        if not wave.exec:
            raise Violation("no lane is active to give the barrier its count")
        count = wave.u[code].item(first_lane(wave.exec))
        if count != dispatch.groups - 1:
            raise Violation(
                f"wrong barrier count: {count}, where {dispatch.groups} waves "
                f"need {dispatch.groups - 1}"
            )
        if mode.generation < 9 and dispatch.random.random() < _REFUSAL_CHANCE:
            wave.trapsts |= _MEM_VIOL
            return
        _park(wave, dispatch.waiting)
        if len(dispatch.waiting) == dispatch.groups:
            dispatch.runnable, dispatch.waiting = dispatch.waiting, []

    return step


def end(instruction: Instruction, mode: Mode) -> Step:
    def step(wave: Wave) -> None:
        wave.drain()
        _park(wave, wave.dispatch.ended)

    return step


def _park(wave: Wave, place: list[Wave]) -> None:
    wave.running = False
    wave.dispatch.runnable.remove(wave)
    place.append(wave)
    _check_deadlock(wave.dispatch)


def _check_deadlock(dispatch: Dispatch) -> None:
    if dispatch.waiting and dispatch.ended:
        raise Violation(
            f"deadlock: wave {dispatch.ended[0].group} has ended, "
            f"and wave {dispatch.waiting[0].group} waits for it at a barrier"
        )
