"""What a window finds as it was left. No other command reads it."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from gcnsynth import preset
from gcnsynth.errors import OptionError
from gcnsynth.live import stored
from gcnsynth.live.ports import SYSTEMS
from gcnsynth.live.practice import SPEEDS, Transport
from gcnsynth.preset.editing import Dial, Sheet, dial, from_bytes

FILE, FORMAT = "window.json", 1
PIECE = "practice.mid"  # a copy of the open piece, beside that file
VOLUME, VOLUME_DIAL = "volume", Dial(-40, 12)  # a knob, but no part of a preset
BUFFERS = 32, 64, 128, 256, 512, 1024, 2048


def dial_of(knob: str) -> Dial:
    """The dial of the volume, of a setting or of a microphone's field."""
    return VOLUME_DIAL if knob == VOLUME else dial(knob)


@dataclass(frozen=True)
class Devices:
    """What was chosen. None leaves it to the system."""

    card: str | None = None
    buffer: int | None = None
    midi_api: str | None = None
    ignored: tuple[str, ...] = ()  # keyboards


@dataclass
class State:
    """Everything that is kept."""

    sheet: Sheet
    volume_db: float = 0.0
    devices: Devices = field(default_factory=Devices)
    controllers: dict[int, str] = field(default_factory=dict)  # the knob that each one turns
    piece: str | None = None  # its name
    transport: Transport = field(default_factory=Transport)
    tab: str = ""

    def save(self) -> None:
        """Raises `OutputError`."""
        name, saved, edited = self.sheet
        transport = self.transport
        fields = {
            "sound": {"name": name, "saved": preset.dump(saved), "edited": preset.dump(edited)},
            "volume_db": self.volume_db,
            "devices": asdict(self.devices),
            "controllers": self.controllers,
            "piece": self.piece,
            "place_s": transport.place,
            "speed": transport.speed,
            "loop_s": transport.loop,
            "muted": sorted(transport.muted),
            "tab": self.tab,
        }
        stored.write(FILE, FORMAT, fields)


def load() -> State:
    """The state that was last saved, or that of a first run."""
    return stored.read(FILE, FORMAT, _parse)


def _parse(fields: dict[str, Any]) -> State:
    if not fields:
        return State(Sheet(preset.DEFAULT, *[preset.load()] * 2))
    sound, devices, loop = fields["sound"], Devices(**fields["devices"]), fields["loop_s"]
    controllers = {int(number): str(knob) for number, knob in fields["controllers"].items()}
    for knob in controllers.values():
        dial_of(knob)
    if devices.midi_api not in (None, *SYSTEMS):
        raise OptionError(f"this machine has no MIDI system {devices.midi_api!r}")
    if not VOLUME_DIAL.low <= (volume_db := fields["volume_db"]) <= VOLUME_DIAL.high:
        raise OptionError(f"a volume of {volume_db} dB is out of range")
    transport = Transport(
        place=float(fields["place_s"]),
        speed=min(max(float(fields["speed"]), SPEEDS[0]), SPEEDS[1]),
        loop=loop and (float(loop[0]), float(loop[1])),
        muted=frozenset(fields["muted"]),
    )
    return State(
        Sheet(
            str(sound["name"]),
            *(from_bytes(sound[key].encode(), key) for key in ("saved", "edited")),
        ),
        volume_db,
        replace(devices, ignored=tuple(devices.ignored)),
        controllers,
        fields["piece"],
        transport,
        fields["tab"],
    )
