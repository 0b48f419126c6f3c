"""Live playing, as the command's own process sees it: all the work that may be late."""

import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Self, Unpack

import numpy as np
from numpy.typing import NDArray

from gcnsynth.engine.options import Changes, Sound, SoundOptions
from gcnsynth.errors import GcnsynthError
from gcnsynth.live.audio import AudioRequest
from gcnsynth.live.keyboard.audio_process import (
    SWITCHED,
    Rings,
    Running,
    run_audio_process,
)
from gcnsynth.live.keyboard.builder import Failure, Ticket, run_builder, run_worker, worker_count
from gcnsynth.live.keyboard.choices import Choices
from gcnsynth.live.keyboard.journal import Journal
from gcnsynth.live.keyboard.midi_process import Heard, Listening, MidiRequest, run_midi_process
from gcnsynth.live.keyboard.takes import Take
from gcnsynth.live.status import FRAME_S, Status, shared_meters
from gcnsynth.midi.protocol import CONTROL_CHANGE, KIND_MASK, PROGRAM_CHANGE
from gcnsynth.realtime.child import Child, wait_for_messages
from gcnsynth.realtime.ring import Ring
from gcnsynth.realtime.scheduling import lower_priority


class Session:
    """Starts the MIDI, audio and builder processes. Call `step` in a loop, from one thread.

    `presets` are the programs. It starts as the first, on the preset of `options`. Leaving it
    finishes the takes, whatever has gone wrong.
    """

    def __init__(
        self,
        options: SoundOptions,
        presets: Sequence[str],
        requests: tuple[AudioRequest, MidiRequest],
        takes: Sequence[Take],
        say: Callable[[str], None],
        journal: Journal | None = None,
        hear: Callable[[Heard], None] = lambda _: None,
    ) -> None:
        self.journal, self._hear, self._window = journal, hear, requests[1].window
        self.keyboards: tuple[str, ...] = ()  # all that could be listened to
        self.presets, self._options = list(presets), SoundOptions(preset=presets[0]) | options
        self._takes, self._say = list(takes), say
        self._rings = rings = Rings.make()
        self._for_journal = Ring(rings.stamped.capacity, 4, np.int64)  # a copy of `stamped`
        self._frames = self._takes_from = self._recorded_program = 0
        self._running: Running | None = None
        self._ports: tuple[str, ...] | None = None
        self._ready = False
        self._asked: int | None = None  # the last program that a keyboard has asked for
        self.status = Status(shared_meters())
        self.complete = True  # no take has lost anything
        audio, midi = requests
        with ExitStack() as stack:
            stack.callback(self._finish)
            inlet, outlet = map(stack.enter_context, socket.socketpair())
            shared = rings, self.status.meters, self._options, audio, inlet
            self._piano = stack.enter_context(Child("audio", run_audio_process, *shared))
            fed = [rings.stamped, self._for_journal] if journal else [rings.stamped]
            self._keyboards = stack.enter_context(Child("MIDI", run_midi_process, fed, midi))
            pairs = [
                [*map(stack.enter_context, socket.socketpair())] for _ in range(worker_count())
            ]
            builder = stack.enter_context(
                Child("builder", run_builder, outlet, [p[0] for p in pairs])
            )
            workers = [stack.enter_context(Child("builder", run_worker, p[1])) for p in pairs]
            self._builders = builder, *workers
            self._choices = Choices(Sound(**self._options), builder.send, self._piano.send)
            self._children = stack.pop_all()

    @property
    def ready(self) -> bool:
        """Whether the piano can be played."""
        return self._ready

    def tell_keyboards(self, command: object) -> None:
        """Send a window's command to `run_midi_process`."""
        self._keyboards.send(command)

    def step(self, wait_s: float = FRAME_S) -> None:
        """Wait a moment, record, and bring `status` up to date. Raises whatever has gone wrong."""
        # The audio process is heard first, so that its absence is the error that is reported.
        children = (
            [self._piano, self._keyboards, *self._builders] if self._running else [self._piano]
        )
        wait_for_messages(children, wait_s)
        for child in children:
            for message in child.receive():
                self._handle(message)
        self._drain()
        if self._asked is not None:
            self.change_program(self._asked)
            self._asked = None
        self.status.title = self._title

    def _handle(self, message: object) -> None:
        if isinstance(message, Running):
            self._running = message
            self._say(
                f"playing through {message.card} at {message.rate} Hz, "
                f"computed on {message.backend} ({message.device})"
            )
        elif isinstance(message, Heard):
            self._hear(message)
        elif isinstance(message, Listening):
            self._ports, self.keyboards = message.ports, message.keyboards
            self._say(f"listening to {self._sources}" if message.ports else self._sources)
            if not self._ready:
                self._begin()
        elif isinstance(message, Ticket):
            last, self._choices.playing = self._choices.playing, message
            if message.program_serial != last.program_serial:
                self._say(self._program_name)
        elif isinstance(message, Failure):
            self._choices.failed(message)
            self._say(f"the sound has not changed: {message.reason}")
        else:
            self._say(str(message))

    @property
    def _program_name(self) -> str:
        number = self._choices.playing.program
        return f"program {number + 1}, {self.presets[number]}"

    @property
    def _title(self) -> str:
        volume = f"; volume {self.sound.gain:+g} dB" if self.sound.gain else ""
        return f"{self._program_name}{volume}{'; recording' * self.recording}; {self._sources}"

    @property
    def _sources(self) -> str:
        return ", ".join(self._ports or ()) or "waiting for a MIDI keyboard"

    def _begin(self) -> None:
        assert self._running
        self._ready, self.status.backend = True, self._running.backend
        self.status.meters.dropouts = 0  # those so far came from connecting
        self._choices.begin(self._running.sound)
        self._start_takes()
        if self.journal:
            self.journal.introduce()
        self._say("ready")
        if not self._window:  # which starts further sessions, and they would inherit it
            lower_priority()
        self._choices.warm_up()

    def _drain(self) -> None:
        """Record and show what was played."""
        if not self._ready:
            return
        audio, played = self._rings.audio.read(), self._rings.played.read()
        # A take has a program change where the piano changed, not where that was asked for.
        programs = played[:, 1] & KIND_MASK == PROGRAM_CHANGE
        asked = programs & (played[:, 3] != SWITCHED)
        for take in list(self._takes):
            with self._guarding(take):
                take.write(audio, played[~asked] - [self._takes_from, 0, 0, 0])
        self._frames += len(audio)
        if self.journal:
            self._keep(self.journal, played[programs & ~asked])
        for _, status, number, value in played.tolist():
            self.status.keyboard.follow(status, number, value)
            if status & KIND_MASK == PROGRAM_CHANGE:
                if value == SWITCHED:
                    self._recorded_program = number
                else:
                    self._asked = number

    def _keep(self, journal: Journal, switches: NDArray[np.int64]) -> None:
        """Keys come straight from the MIDI process, so that no fault of the sound can lose one."""
        assert self._running
        rows, now = self._for_journal.read(), time.perf_counter_ns()
        rows = rows[rows[:, 1] & KIND_MASK != PROGRAM_CHANGE]
        for frame, *message in switches.tolist():
            stamp = now - max(0, self._frames - frame) * 10**9 // self._running.rate
            rows = np.insert(rows, np.count_nonzero(rows[:, 0] < stamp), [stamp, *message], axis=0)
        journal.write(now, rows)

    @property
    def sound(self) -> Sound:
        """The one last asked for."""
        return self._choices.wanted.sound

    @property
    def program(self) -> int:
        """The one last asked for, from 0."""
        return self._choices.wanted.program

    @property
    def settled(self) -> bool:
        """Whether the piano that plays is the one last asked for."""
        return self._choices.settled

    def set(self, settings: Mapping[str, object] | None = None, **changes: Unpack[Changes]) -> None:
        """Like `Synth.set`, but it does not wait for a build. Of many calls the last wins."""
        self._choices.choose(self.sound.changed(settings, **changes))

    def change_program(self, number: int) -> None:
        """Play one of `presets`, with the options that the session began with and its volume."""
        if not 0 <= number < len(self.presets):
            return self._say(f"there is no program {number + 1}; the last is {len(self.presets)}")
        own = SoundOptions(preset=self.presets[number], rate=self.sound.rate, gain=self.sound.gain)
        sound = Sound(**(self._options | own))
        try:
            same = sound.same_piano(self.sound)
        except GcnsynthError as error:
            return self._say(f"the program change has failed: {error}")
        if number != self.program or not same:
            self._choices.choose(sound, number)

    @property
    def recording(self) -> bool:
        """Whether a take is under way."""
        return bool(self._takes)

    def record(self, takes: Sequence[Take]) -> None:
        """Begin these takes in the place of any others. The session finishes them."""
        self.stop_recording()
        self._takes = list(takes)
        if self._ready:
            self._start_takes()

    def _start_takes(self) -> None:
        """One that begins in mid-session begins with the program and the pedals as they are."""
        assert self._running
        self._takes_from, self.status.meters.unrecorded = self._frames, 0
        standing = [
            m for m in self.status.keyboard.controls() if m[0] & KIND_MASK == CONTROL_CHANGE
        ]
        if self._recorded_program:
            standing.append((PROGRAM_CHANGE, self._recorded_program, SWITCHED))
        for take in list(self._takes):
            with self._guarding(take):
                take.start(self._running.rate)
                rows = np.array([(0, *message) for message in standing], np.int64)
                take.write(np.empty((0, 2), np.float32), rows)
                self._say(f"recording to {take.paths[0]}")

    @contextmanager
    def _guarding(self, take: Take) -> Iterator[None]:
        """A full disk ends that recording, and not the playing."""
        try:
            yield
        except OSError as error:
            self._say(f"{take.paths[-1]}: {error.strerror}; the recording ends here")
            self.complete = False
            self._takes.remove(take)
            with suppress(OSError):
                take.close()

    def _finish(self) -> None:
        self.stop_recording()
        if self.journal:
            self.journal.close()

    def stop_recording(self) -> None:
        """Finish the takes."""
        self._drain()
        if self._takes and self.status.meters.unrecorded:
            self._say("the recording has a gap, as it could not be written in time")
            self.complete = False
        for take in list(self._takes):
            with self._guarding(take):
                take.close()
                for path in take.paths:
                    self._say(f"saved {path}")
        self._takes.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._children.close()
