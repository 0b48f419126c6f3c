"""The numbers of the MIDI 1.0 protocol that the reader and the action use."""

from gcnsynth import layout

NOTE_OFF = 0x80
NOTE_ON = 0x90
CONTROL_CHANGE = 0xB0
PROGRAM_CHANGE = 0xC0
CHANNEL_PRESSURE = 0xD0
PITCH_BEND = 0xE0
SYSTEM_EXCLUSIVE = 0xF0
ACTIVE_SENSING = 0xFE
SYSTEM_RESET = 0xFF
SENSING_S = 0.3  # a sender of active sensing that is silent for longer has gone

KIND_MASK = 0xF0
CHANNEL_MASK = 0x0F
CHANNEL_COUNT = 16
DATA_MAX = 127
SILENT_VELOCITY = 1

BANK_SELECT = 0
VOLUME, EXPRESSION = 7, 11
FULL_LEVELS = {VOLUME: 100, EXPRESSION: 127}  # where General MIDI starts
PEDALS = SUSTAIN, SOSTENUTO, SOFT = 64, 66, 67
PEDAL_NAMES = {SUSTAIN: "sustain", SOSTENUTO: "sostenuto", SOFT: "soft"}
PEDAL_ON = 64  # the least value at which a switch is down
VELOCITY_PREFIX = 88
ALL_SOUND_OFF, RESET_CONTROLLERS, ALL_NOTES_OFF = 120, 121, 123
CHANNEL_MODES = (120, 121, 123, 124, 125, 126, 127)  # sound off, reset, and the notes-off family

LOWEST_KEY = layout.LOWEST_KEY
HIGHEST_KEY = LOWEST_KEY + layout.KEYS - 1


def is_press(status: int, velocity: int) -> bool:
    """Whether a message puts a key down."""
    return status & KIND_MASK == NOTE_ON and velocity > 0
