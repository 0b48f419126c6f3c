"""mido.MidiFile -> recording, by way of its bytes, so that it plays exactly as its file would."""

import io
import struct

import mido

from gcnsynth.errors import MidiError
from gcnsynth.midi.limits import MAX_EVENTS, TOO_MANY_EVENTS
from gcnsynth.midi.recording import Recording
from gcnsynth.midi.smf import read_smf


def read_mido(source: mido.MidiFile) -> Recording:
    """Read `source` without changing it."""
    if sum(map(len, source.tracks)) > MAX_EVENTS:
        raise MidiError(TOO_MANY_EVENTS)
    stream = io.BytesIO()
    try:
        # mido reads, but does not write, real-time messages and type 0 files of several tracks.
        tracks = [
            [mido.MetaMessage("text", time=m.time) if m.is_realtime else m for m in track]
            for track in source.tracks
        ]
        mido.MidiFile(
            type=2 if source.type == 2 else 1,
            ticks_per_beat=source.ticks_per_beat,
            charset="utf-8",
            tracks=tracks,
        ).save(file=stream)
    except (AttributeError, TypeError, ValueError, struct.error) as error:
        raise MidiError(str(error)) from error
    return read_smf(stream.getvalue(), "utf-8")
