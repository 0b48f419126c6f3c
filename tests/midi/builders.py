"""Builds MIDI files byte by byte. Events are written in hex, each after its delta time."""

import struct

END = "00 ff2f00"
# C4, E4 and G4 for half a second each, at 480 ticks a beat and the default tempo.
C4, E4, G4 = (f"00 90{key}50 8360 80{key}40 " for key in ("3c", "40", "43"))
TUNE = C4 + E4 + G4


def chunk(tag, body, length=None):
    return tag + struct.pack(">I", len(body) if length is None else length) + body


def track(events, length=None):
    return chunk(b"MTrk", bytes.fromhex(events), length)


def header(count=1, file_type=1, division=480, extra=b""):
    return chunk(b"MThd", struct.pack(">HHH", file_type, count, division) + extra)


def smf(*tracks, **options):
    return header(len(tracks), **options) + b"".join(track(events + END) for events in tracks)


def rmid(*chunks):
    body = b"RMID" + b"".join(
        tag + struct.pack("<I", len(data)) + data + bytes(len(data) % 2) for tag, data in chunks
    )
    return b"RIFF" + struct.pack("<I", len(body)) + body


def meta(kind, text):
    return f"00 ff{kind:02x} {len(text):02x} {text.hex()} "


def sysex(payload):
    length = len(bytes.fromhex(payload)) + 1
    high = f"{0x80 | length >> 7:02x}" if length > 127 else ""
    return f"00 f0 {high}{length & 127:02x} {payload} f7 "


def rpn(channel, number, *values):
    """Set a registered parameter's high byte, and perhaps its low one."""
    controls = [(101, 0), (100, number), *zip((6, 38), values, strict=False)]
    return "".join(f"00 b{channel - 1:x}{c:02x}{value:02x} " for c, value in controls)


def rows(performance):
    """Return (seconds, status, data 1, data 2) for each message."""
    pairs = zip(performance.times.tolist(), performance.messages.tolist(), strict=True)
    return [(time, *message) for time, message in pairs]


def strikes(performance):
    """Return (seconds, key) for each note-on."""
    return [(time, key) for time, status, key, _ in rows(performance) if status >> 4 == 9]


PLAIN = smf(TUNE)
PLAIN_STRIKES = [(0.0, 60), (0.5, 64), (1.0, 67)]
PLAIN_ROWS = [
    row
    for time, key in PLAIN_STRIKES
    for row in ((time, 0x90, key, 80), (time + 0.5, 0x80, key, 64))
]
