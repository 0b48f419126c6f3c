"""The numbers of the MIDI 1.0 protocol that the reader and the action use."""

from gcnsynth import layout

NOTE_OFF = 0x80
NOTE_ON = 0x90
CONTROL_CHANGE = 0xB0
PROGRAM_CHANGE = 0xC0
CHANNEL_PRESSURE = 0xD0
PITCH_BEND = 0xE0

KIND_MASK = 0xF0
CHANNEL_MASK = 0x0F
CHANNEL_COUNT = 16
DATA_MAX = 127

BANK_SELECT = 0
PEDALS = (64, 66, 67)  # sustain, sostenuto, una corda
VELOCITY_PREFIX = 88
CHANNEL_MODES = (120, 121, 123, 124, 125, 126, 127)  # sound off, reset, and the notes-off family

LOWEST_KEY = layout.LOWEST_KEY
HIGHEST_KEY = LOWEST_KEY + layout.KEYS - 1
