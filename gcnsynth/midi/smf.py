"""Standard MIDI File -> recording: the tracks, merged and timed."""

import numpy as np

from gcnsynth.errors import MidiError
from gcnsynth.midi.chunks import read_layout
from gcnsynth.midi.clock import DEFAULT_TEMPO, seconds
from gcnsynth.midi.damage import Damage
from gcnsynth.midi.limits import MAX_BYTES
from gcnsynth.midi.protocol import KIND_MASK, NOTE_OFF, NOTE_ON
from gcnsynth.midi.recording import Recording
from gcnsynth.midi.text import plain_text
from gcnsynth.midi.tracks import TrackReader

_LONGEST_TITLE = 256  # bytes


def read_smf(data: bytes, encoding: str = "utf-8") -> Recording:
    """Read a whole file, whose text is in `encoding`."""
    if len(data) > MAX_BYTES:
        raise MidiError(f"larger than the limit of {MAX_BYTES >> 20} MiB")
    damage = Damage()
    layout = read_layout(data, damage)
    reader = TrackReader(data, damage)
    last_tick = 0
    for start, end in layout.tracks:
        first_tick = last_tick if layout.sequential else 0
        if first_tick:  # each track of a type 2 file is a piece of its own
            reader.tempo_ticks.append(first_tick)
            reader.tempos.append(DEFAULT_TEMPO)
        last_tick = max(last_tick, reader.read(start, end, first_tick))

    ticks = np.asarray(reader.ticks)
    order = np.argsort(ticks, kind="stable")
    ticks, messages = ticks[order], reader.messages().take(order, axis=0)
    times = seconds(np.append(ticks, last_tick), layout.division, reader.tempo_ticks, reader.tempos)

    note_ons = messages[:, 0] & KIND_MASK == NOTE_ON
    releases = note_ons & (messages[:, 2] == 0)
    messages[releases, 0] -= NOTE_ON - NOTE_OFF
    warnings = damage.lines()
    if warnings and not (note_ons & ~releases).any():
        raise MidiError(f"damaged, with no notes to play ({warnings[0]})")

    sysex = []
    for tick, earlier, payload in sorted(reader.sysex, key=lambda event: event[0]):
        first, last = ticks.searchsorted((tick, tick + 1))
        sysex.append((int(first + order[first:last].searchsorted(earlier)), payload))
    title = plain_text(reader.title[:_LONGEST_TITLE].decode(encoding, errors="replace"))
    return Recording(times[:-1], messages, float(times[-1]), tuple(sysex), title, warnings)
