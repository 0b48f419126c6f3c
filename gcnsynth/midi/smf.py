"""Standard MIDI File -> recording: the tracks, merged and timed."""

import io
import struct
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gcnsynth.errors import MidiError
from gcnsynth.midi.chunks import Damage, read_layout
from gcnsynth.midi.performance import MAX_EVENTS, TOO_MANY_EVENTS, Recording, SetUpMessage
from gcnsynth.midi.protocol import CHANNEL_COUNT, CHANNEL_MASK, KIND_MASK, NOTE_OFF, NOTE_ON
from gcnsynth.midi.set_up import RESET
from gcnsynth.midi.take import marked_presets
from gcnsynth.midi.text import decode_text
from gcnsynth.midi.tracks import TrackReader

_DEFAULT_TEMPO = 500_000  # microseconds per quarter note: 120 beats a minute

_SMPTE_FLAG = 0x8000
# Frames per second, as fractions. 29 stands for drop-frame time.
_FRAME_RATES = {24: (24, 1), 25: (25, 1), 29: (30_000, 1001), 30: (30, 1)}


def read_smf(data: bytes) -> Recording:
    """Read a whole file."""
    damage = Damage()
    layout = read_layout(data, damage)
    reader = TrackReader(data, damage)
    last_tick = 0
    for start, end in layout.tracks:
        first_tick = last_tick if layout.sequential else 0
        if first_tick:  # each track of a type 2 file is a piece of its own
            reader.tempo_ticks.append(first_tick)
            reader.tempos.append(_DEFAULT_TEMPO)
        last_tick = max(last_tick, reader.read(start, end, first_tick))

    ticks = np.frombuffer(reader.ticks, np.int64)
    order = np.argsort(ticks, kind="stable")
    ticks, messages = ticks[order], reader.messages().take(order, axis=0)
    times = seconds_at(
        np.append(ticks, last_tick), layout.division, reader.tempo_ticks, reader.tempos
    )

    note_ons = messages[:, 0] & KIND_MASK == NOTE_ON
    releases = note_ons & (messages[:, 2] == 0)
    messages[releases, 0] -= NOTE_ON - NOTE_OFF
    warnings = damage.lines()
    if warnings and not (note_ons & ~releases).any():
        raise MidiError(f"damaged, with no notes to play ({warnings[0]})")

    firsts, tracks, ports = np.transpose(reader.runs)
    lengths = np.diff(firsts, append=len(order))
    # A track that names no port is on port 1. If there are no notes there, it serves the others.
    if not reader.ports or np.repeat(ports < 0, lengths)[order[note_ons]].any():
        reader.ports.setdefault(b"1", len(reader.ports))
    ports[ports < 0] = reader.ports.get(b"1", 0)
    parts = np.repeat(ports.astype(np.uint16) * CHANNEL_COUNT, lengths).take(order)
    sysex = []
    for tick, earlier, run, payload in sorted(reader.sysex, key=lambda event: event[0]):
        first, last = ticks.searchsorted((tick, tick + 1))
        row = int(first + order[first:last].searchsorted(earlier))
        sysex.append(SetUpMessage(row, int(first), int(ports[run]), payload))
    resets = sorted(tick for tick, *_, payload in reader.sysex if RESET.match(payload))
    reset_times = seconds_at(resets, layout.division, reader.tempo_ticks, reader.tempos)
    return Recording(
        times[:-1],
        messages,
        float(times[-1]),
        tracks=np.repeat(tracks.astype(np.uint16), lengths).take(order),
        parts=parts | messages[:, 0] & CHANNEL_MASK,
        track_names=tuple(reader.track_names),
        ports=tuple(reader.ports),
        sysex=tuple(sysex),
        title=decode_text(reader.title),
        warnings=warnings,
        resets=tuple(reset_times.tolist()),
        take=marked_presets(data),
    )


def read_mido(source: Any) -> Recording:
    """Read a `mido.MidiFile` by way of its bytes, so that it plays exactly as its file would."""
    import mido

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
            charset=_charset(source),
            tracks=tracks,
        ).save(file=stream)
    except (AttributeError, TypeError, ValueError, struct.error) as error:
        raise MidiError(str(error)) from error
    return read_smf(stream.getvalue())


def _charset(source: Any) -> str:
    """mido reads any text as Latin-1 unless told otherwise, which gives the file's bytes back."""
    texts = (
        getattr(m, "text", getattr(m, "name", "")) for t in source.tracks for m in t if m.is_meta
    )
    latin = source.charset == "latin1" and max("".join(texts), default="") <= "\xff"
    return "latin1" if latin else "utf-8"


def seconds_at(
    ticks: ArrayLike, division: int, tempo_ticks: ArrayLike, tempos: ArrayLike
) -> NDArray[np.float64]:
    """Return the time of each tick. Of several tempos on one tick, the last one given holds.

    Sums are of whole numbers, which float64 holds exactly within the limit on duration, and only
    the final division rounds. So nothing drifts, and a repeated tempo changes no bit.
    """
    when = np.asarray(ticks, np.float64)
    if division & _SMPTE_FLAG:
        frame_code, ticks_per_frame = 256 - (division >> 8), division & 0xFF
        if frame_code not in _FRAME_RATES:
            raise MidiError(f"the time division has an unknown SMPTE frame rate, {frame_code}")
        if not ticks_per_frame:
            raise MidiError("the time division is zero ticks per frame")
        frames, period = _FRAME_RATES[frame_code]
        return when * period / (frames * ticks_per_frame)
    if not division:
        raise MidiError("the time division is zero ticks per quarter note")

    starts = np.append(0.0, tempo_ticks)
    order = np.argsort(starts, kind="stable")
    starts, rates = starts[order], np.append(float(_DEFAULT_TEMPO), tempos)[order]
    if not rates.all():
        raise MidiError(f"the tempo is zero at tick {starts[rates.argmin()]:.0f}")
    elapsed = np.append(0.0, np.cumsum(np.diff(starts) * rates[:-1]))
    span = np.searchsorted(starts, when, side="right") - 1
    scaled: NDArray[np.float64] = elapsed[span] + (when - starts[span]) * rates[span]
    return scaled / (division * 1e6)
