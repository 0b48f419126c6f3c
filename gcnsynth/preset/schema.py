"""Every setting of an instrument, with its unit and range."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from gcnsynth.layout import KEYS
from gcnsynth.preset.corrections import Correction
from gcnsynth.preset.fields import Curve, Rule, curve, number, word
from gcnsynth.preset.microphones import SETUPS, Microphone
from gcnsynth.preset.scales import TEMPERAMENTS, KeyboardMap, Scale


@dataclass(frozen=True)
class Tuning:
    """Where each key's first partial lies."""

    concert_pitch_hz: float = number(380, 480, "A4")
    temperament: str = word(TEMPERAMENTS, "unless a Scala file is given")
    root_key: int = number(21, 108, "where the temperament or Scala scale starts", whole=True)
    stretch: float = number(0, 3, "factor on stretch_cents; 0 gives pure octaves")
    stretch_cents: Curve = curve(-100, 100, "away from the temperament")
    error_cents: float = number(0, 30, "the tuner's random error")
    unison_width: float = number(0, 50, "factor on unison_cents")
    unison_cents: Curve = curve(0.02, 5, "spread of a key's strings")


@dataclass(frozen=True)
class Strings:
    """The scale design, and the losses that do not go through the bridge."""

    two_from_key: int = number(21, 109, "the lowest key with two strings", whole=True)
    three_from_key: int = number(21, 109, "the lowest key with three", whole=True)
    length_m: Curve = curve(0.03, 3, "speaking length")
    tension_n: Curve = curve(50, 2500, "of one string")
    inharmonicity: Curve = curve(1e-5, 0.05, "B: partial n lies at n f0 sqrt(1 + B n^2)")
    loss_db_s: Curve = curve(0.2, 100, "decay at any frequency")
    friction_db_s: Curve = curve(0.05, 50, "further decay at 1 kHz, growing with frequency")
    viscosity_db_s: Curve = curve(0.02, 20, "further decay at 1 kHz, growing with its square")
    sideways_coupling: float = number(0.02, 0.8, "horizontal against vertical, at the bridge")
    sideways_cents: float = number(0.01, 5, "how far the two polarisations are apart")
    longitudinal_hz: Curve = curve(200, 60000, "the first longitudinal mode")
    phantom_db: Curve = curve(
        -80, -10, "the source of phantom partials, against a note at velocity 120"
    )
    duplex_db: Curve = curve(-80, 20, "the ring of the treble strings' dead ends after a blow")
    duplex_decay_s: float = number(0.2, 5, "for that ring to fall 60 dB, at 2 kHz")


@dataclass(frozen=True)
class Hammer:
    """The felt and the action that throws it."""

    hardness: float = number(0.05, 20, "factor on felt_n")
    velocity_curve: float = number(0.3, 3, "exponent on MIDI velocity; over 1 is a heavier touch")
    speed_m_s: Curve = curve(0.05, 9, "at the string", "velocity")
    mass_g: Curve = curve(0.5, 16, "of the head")
    felt_n: Curve = curve(2, 50000, "force at 1 mm of compression")
    felt_exponent: Curve = curve(1.2, 5, "force grows with this power of compression")
    hysteresis_s_m: Curve = curve(0, 0.3, "stiffening per m/s of compression speed")
    creep_s_kg: Curve = curve(0, 0.2, "speed at which the felt slowly gives way, for each newton")
    strike_point: Curve = curve(0.03, 0.25, "part of the string's length")
    tilt: Curve = curve(0.01, 0.5, "horizontal against vertical force")
    unevenness: float = number(0, 0.5, "random variation of the felt from key to key")


@dataclass(frozen=True)
class Dampers:
    """The dampers, and the pedals."""

    highest_key: int = number(21, 108, "keys above it ring on", whole=True)
    decay_s: Curve = curve(0.05, 3, "for a damped note to fall 60 dB")
    fall_s: Curve = curve(0.003, 0.3, "travel after a release", "velocity")
    pedal_bite: int = number(0, 63, "sustain value at which the dampers start to rise", whole=True)
    pedal_clear: int = number(64, 127, "sustain value at which they are clear", whole=True)
    una_corda_hardness: float = number(0.05, 1, "factor on felt_n with the soft pedal down")
    una_corda_speed: float = number(0.5, 1, "the same for hammer speed")


@dataclass(frozen=True)
class Board:
    """The bridge and the soundboard."""

    admittance_s_kg: Curve = curve(1e-5, 1e-2, "mean, at the bridge", "hertz")
    mobility: Curve = curve(0.1, 10, "factor on admittance_s_kg along the bridge")
    lowest_mode_hz: float = number(30, 200, "the first resonance")
    modes_per_hz: float = number(0.02, 0.08, "below 1 kHz or so; above, they blend")
    loss_factor: Curve = curve(0.005, 0.2, "of each mode", "hertz")
    direct: float = number(0, 1, "share of the power that is heard without the modes' ringing")
    ripple: Curve = curve(
        0, 1.5, "factor on the decibels by which the modes lift and sink partials"
    )
    radiation_db: Curve = curve(
        -60, 30, "from bridge force to the air just above the board", "hertz"
    )
    bass_bridge_db: Curve = curve(
        -30, 30, "further gain for keys up to 36, fading out by 60", "hertz"
    )
    brightness_db: Curve = curve(-18, 12, "further gain for each octave above the first partial")
    voicing_db: Curve = curve(-30, 30, "level along the keyboard")
    width: float = number(0, 1, "of the stereo image: 0 is mono, 1 is as the microphones hear it")
    lid_deg: float = number(0, 90, "how far the lid is open: 0 is shut, 90 is taken off")
    resonance: float = number(0, 3, "strength of sympathetic resonance; 0 turns it off")


@dataclass(frozen=True)
class Noises:
    """What is heard besides the strings."""

    amount: float = number(0, 4, "factor on all noises")
    knock_db: Curve = curve(-60, 20, "the blow, carried to the board by the key bed")
    knock_shape_db: Curve = curve(-60, 20, "its spectrum", "hertz")
    knock_brightness_db: Curve = curve(-12, 12, "further gain for each octave above 500 Hz")
    body_db: Curve = curve(-60, 20, "the low ring of the case after the blow")
    frame_db: Curve = curve(-60, 20, "the high ring of the frame")
    body_shape_db: Curve = curve(-60, 20, "the spectrum of both", "hertz")
    body_decay_s: Curve = curve(0.1, 3, "for their slowest modes to fall 60 dB", "hertz")
    damper_db: float = number(-100, -30, "a damper landing, against full scale")
    pedal_db: float = number(-100, -30, "all dampers leaving the strings, against full scale")


@dataclass(frozen=True)
class Mics:
    """Where the piano is heard from."""

    setup: str | tuple[Microphone, ...] = word(SETUPS, "a name, or a list of up to four")

    @property
    def microphones(self) -> tuple[Microphone, ...]:
        """Those that the set-up stands for."""
        return SETUPS[self.setup] if isinstance(self.setup, str) else self.setup


@dataclass(frozen=True)
class Room:
    """The room, which `--dry` turns off."""

    decay_s: float = number(0.2, 6, "for low notes to fall 60 dB")
    air_db_s: float = number(0, 25, "further decay at 4 kHz, growing with frequency squared")
    level_db: float = number(-60, 6, "energy against the direct sound, at the `recording` pair")
    size_m: float = number(3, 60, "its length, which times the first echoes")


@dataclass(frozen=True, kw_only=True)
class Preset:
    """A whole instrument."""

    description: str = ""
    scale: Scale | None = None  # read from the file that `tuning.scala` names
    keyboard_map: KeyboardMap | None = None  # likewise from `tuning.kbm`
    retuning_cents: tuple[float, ...] = (0.0,) * KEYS  # from a MIDI file, and never stored
    seed: int = number(0, 2**63 - 1, "picks one piano of this make", whole=True)
    gain_db: float = number(-40, 40, "overall level")
    tuning: Tuning
    strings: Strings
    hammer: Hammer
    dampers: Dampers
    board: Board
    noises: Noises
    mics: Mics
    room: Room
    corrections: tuple[Correction, ...] = ()  # in order of key


SECTIONS: dict[str, Any] = {f.name: f.type for f in fields(Preset) if is_dataclass(f.type)}


def _rules(record: Any, prefix: str = "") -> Iterator[tuple[str, Rule]]:
    return ((prefix + f.name, f.metadata["rule"]) for f in fields(record) if f.metadata)


RULES = dict(_rules(Preset)) | {
    key: rule for name, section in SECTIONS.items() for key, rule in _rules(section, f"{name}.")
}
