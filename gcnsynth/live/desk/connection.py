"""A window's session. It outlives a failed sound card, and starts anew on other devices."""

from collections.abc import Callable
from dataclasses import replace
from multiprocessing.connection import Connection as Link

from gcnsynth import preset
from gcnsynth.engine.options import SoundOptions
from gcnsynth.errors import GcnsynthError
from gcnsynth.live import matching, practice
from gcnsynth.live.audio import AudioRequest, survey
from gcnsynth.live.desk.state import Devices
from gcnsynth.live.keyboard.journal import Journal
from gcnsynth.live.keyboard.midi_process import Heard, MidiRequest
from gcnsynth.live.keyboard.session import Session
from gcnsynth.live.status import FRAME_S
from gcnsynth.realtime.child import Child, wait_for_messages
from gcnsynth.system.announce import announcing_to


class Connection:
    """While `session` is None, the sound cards are being listed, or `trouble` says what is wrong.

    `sound` gives the options with which to start, and `midi` is the request as it stands.
    """

    def __init__(
        self,
        sound: Callable[[], SoundOptions],
        requests: tuple[AudioRequest, MidiRequest],
        say: Callable[[str], None],
        hear: Callable[[Heard], None],
        *,
        journal: bool,
    ) -> None:
        self._sound, self._say, self._hear, self.journal = sound, say, hear, journal
        self._audio, self.midi = requests[0], replace(requests[1], window=True)
        self._survey: Child | None = None
        self.session: Session | None = None
        self.cards: list[str] = []
        self.trouble = ""

    @property
    def ready(self) -> bool:
        """Whether the piano can be played."""
        return self.session is not None and self.session.ready

    def start(self, devices: Devices) -> None:
        """End the session, if there is one, and begin another."""
        self.close()
        self._audio = replace(self._audio, name=devices.card, buffer=devices.buffer)
        self.steer(replace(self.midi, api=devices.midi_api, ignored=frozenset(devices.ignored)))
        # PortAudio lists cards once for each process, and may leave out one that is in use.
        self.trouble, self.cards, self._survey = "", [], Child("audio", _send_cards)

    def wait_for_session(self) -> None:
        """Step until there is a session, which need not be ready, or trouble."""
        while self._survey:
            wait_for_messages([self._survey], FRAME_S)
            self.step()

    def step(self) -> None:
        """Do what is due, without waiting."""
        try:
            if self._survey and (cards := next(self._survey.receive(), None)):
                self.close()
                assert isinstance(cards, list)
                self._begin(cards)
            if self.session:
                with announcing_to(self._say):
                    self.session.step(0)
        except GcnsynthError as error:
            self.close()
            self.trouble = str(error)
            self._say(self.trouble)

    def _begin(self, cards: list[str]) -> None:
        self.cards, audio, names = cards, self._audio, preset.names()
        if audio.name is not None and not matching(audio.name, cards):
            self._say(f"there is no sound card {audio.name}, so this is the system's")
            audio = replace(audio, name=None)
        journal = Journal(names[1:], self._say, practice.CHANNEL) if self.journal else None
        self.session = Session(
            self._sound(), names, (audio, self.midi), [], self._say, journal, self._hear
        )

    def steer(self, request: MidiRequest) -> None:
        """Change how the keyboards are listened to, within the same MIDI system."""
        if request != self.midi:
            self.midi = request
            if self.session:
                self.session.tell_keyboards(request)

    def close(self) -> None:
        """Finish the take, and end every process."""
        survey, session, self._survey, self.session = self._survey, self.session, None, None
        if survey:
            survey.close()
        if session:
            session.__exit__()


def _send_cards(link: Link) -> None:
    link.send(survey())
