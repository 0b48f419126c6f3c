"""Live playing, as the command's own process sees it: all the work that may be late."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

from gcnsynth.engine.options import Sound, SoundOptions
from gcnsynth.errors import GcnsynthError
from gcnsynth.live.audio import AudioRequest
from gcnsynth.live.keyboard.audio_process import (
    SWITCHED,
    Program,
    Rings,
    Running,
    run_audio_process,
)
from gcnsynth.live.keyboard.journal import Journal
from gcnsynth.live.keyboard.midi_process import Heard, Listening, MidiRequest, run_midi_process
from gcnsynth.live.keyboard.takes import Take
from gcnsynth.live.status import FRAME_S, Status, shared_meters
from gcnsynth.midi.protocol import KIND_MASK, PROGRAM_CHANGE
from gcnsynth.realtime.child import Child, wait_for_messages
from gcnsynth.realtime.scheduling import lower_priority


class Session:
    """Starts the MIDI and audio processes. Call `step` in a loop, from one thread.

    `presets` are the programs, and the first is the one to start with. Leaving the session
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
        self._journal, self._hear, self._window = journal, hear, requests[1].window
        self.keyboards: tuple[str, ...] = ()  # all that could be listened to
        self._programs = [
            Program(number, f"program {number + 1}, {name}", options | SoundOptions(preset=name))
            for number, name in enumerate(presets)
        ]
        self._takes, self._say = list(takes), say
        self._rings = rings = Rings.make()
        self._wanted = self._playing = self._programs[0]
        self._running: Running | None = None
        self._ports: tuple[str, ...] | None = None
        self._ready = False
        self.status = Status(shared_meters())
        self.complete = True  # no take has lost anything
        audio, midi = requests
        with ExitStack() as stack:
            shared = rings, self.status.meters, self._playing.options, audio
            stack.callback(self._finish)
            self._piano = stack.enter_context(Child("audio", run_audio_process, *shared))
            self._keyboards = stack.enter_context(
                Child("MIDI", run_midi_process, rings.stamped, midi)
            )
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
        children = [self._piano, self._keyboards] if self._running else [self._piano]
        wait_for_messages(children, wait_s)
        for child in children:
            for message in child.receive():
                self._handle(message)
        if (number := self._drain()) is not None:
            self._change_program(number)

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
        elif isinstance(message, Program):
            self._playing = message
            self._say(message.name)
        else:
            self._say(str(message))
        self.status.title = f"{self._playing.name}; {self._sources}"

    @property
    def _sources(self) -> str:
        return ", ".join(self._ports or ()) or "waiting for a MIDI keyboard"

    def _begin(self) -> None:
        assert self._running
        self._ready, self.status.backend = True, self._running.backend
        self.status.meters.dropouts = 0  # those so far came from connecting
        for take in list(self._takes):
            with self._guarding(take):
                take.start(self._running.rate)
                self._say(f"recording to {take.paths[0]}")
        if self._journal:
            self._journal.start(self._running.rate)
        self._say("ready")
        if not self._window:  # which starts further sessions, and they would inherit it
            lower_priority()

    def _drain(self) -> int | None:
        """Record and show what was played. Returns the last program that was asked for."""
        if not self._ready:
            return None
        audio, played = self._rings.audio.read(), self._rings.played.read()
        # A take has a program change where the piano changed, not where that was asked for.
        asked = (played[:, 1] & KIND_MASK == PROGRAM_CHANGE) & (played[:, 3] != SWITCHED)
        for take in list(self._takes):
            with self._guarding(take):
                take.write(audio, played[~asked])
        if self._journal:
            self._journal.write(len(audio), played[~asked])
        for _, status, number, value in played.tolist():
            self.status.keyboard.follow(status, number, value)
        return int(played[asked][-1, 2]) if asked.any() else None

    def _change_program(self, number: int) -> None:
        assert self._running
        if number >= len(self._programs):
            self._say(f"there is no program {number + 1}; the last is {len(self._programs)}")
        elif (program := self._programs[number]) != self._wanted:
            try:
                # The audio process then finds the tables in the cache.
                Sound(**(program.options | SoundOptions(rate=self._running.rate))).tables()
            except GcnsynthError as error:
                self._say(f"the program change has failed: {error}")
            else:
                self._wanted = program
                self._piano.send(program)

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
        self._drain()
        if self._journal:
            self._journal.close()
        if self._takes and self.status.meters.unrecorded:
            self._say("the recording has a gap, as it could not be written in time")
            self.complete = False
        for take in list(self._takes):
            with self._guarding(take):
                take.close()
                for path in take.paths:
                    self._say(f"saved {path}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._children.close()
