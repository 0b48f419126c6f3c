"""The sound that a live session has been asked for, and who must be told."""

from collections.abc import Callable
from dataclasses import replace

from gcnsynth.engine.options import Sound
from gcnsynth.live.keyboard.builder import Choice, Failure, Ticket
from gcnsynth.live.keyboard.live_synth import Knobs

Send = Callable[[object], None]


class Choices:
    """Nothing is sent before `begin`, since tables depend on the sound card's rate."""

    def __init__(self, sound: Sound, to_builder: Send, to_piano: Send) -> None:
        self.wanted, self.playing = Choice(0, sound=sound), Ticket(0)
        self._to_builder, self._to_piano = to_builder, to_piano
        self._serial, self._rate = 0, 0
        self._speeds: list[float] | None = None

    @property
    def settled(self) -> bool:
        """Whether the piano that plays is the one last asked for."""
        return bool(self._rate) and self.playing.serial == self.wanted.serial

    def begin(self, sound: Sound) -> None:
        """The piano has started with this sound."""
        asked, self._rate = self.wanted, sound.rate
        self.wanted = Choice(0, sound=sound)
        self._to_builder(self.wanted)
        if self._serial:
            self.choose(asked.sound, asked.program if asked.program_serial else None)

    def warm_up(self) -> None:
        """Import now what the first change of touch would have to wait for."""
        _speeds(self.wanted.sound)

    def choose(self, sound: Sound, program: int | None = None) -> None:
        """Ask for a sound. `program` is its number, if this is a program change."""
        last, self._serial = self.wanted, self._serial + 1
        if self._rate and sound.rate != self._rate:
            sound = replace(sound, preset=sound.instrument, settings=None, rate=self._rate)
        self.wanted = replace(last, sound=sound)
        if program is not None:
            self.wanted = Choice(self._serial, program, self._serial, sound=sound)
            self._speeds = None
        elif not sound.same_piano(last.sound):
            self.wanted = replace(self.wanted, serial=self._serial)
        if self._rate:
            if self.wanted.serial != last.serial:
                self._to_builder(self.wanted)
            self._turn_knobs(last.sound, touch=program is None)

    def failed(self, failure: Failure) -> None:
        """Go back to the last sound that could be built, unless another has been asked for."""
        if failure.serial == self.wanted.serial:
            last = self.wanted.sound
            self.wanted = replace(failure.kept, sound=failure.kept.sound.changed(gain=last.gain))
            self._turn_knobs(last, touch=True)

    def _turn_knobs(self, last: Sound, *, touch: bool) -> None:
        sound = self.wanted.sound
        old, new = last.instrument.hammer, sound.instrument.hammer
        if touch and (old.velocity_curve, old.speed_m_s) != (new.velocity_curve, new.speed_m_s):
            self._speeds = _speeds(sound)
        self._to_piano(Knobs(self.wanted.serial, sound.gain, self._speeds))


def _speeds(sound: Sound) -> list[float]:
    from gcnsynth.model.touch import speeds

    return list(speeds(sound.instrument, sound.rate * sound.oversampling).tolist())
