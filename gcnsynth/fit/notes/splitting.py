"""Cuts a recording of separate notes at each blow."""

import tempfile
from dataclasses import replace

import numpy as np
from scipy import fft, ndimage, signal

from gcnsynth.analysis.audio_files import opened
from gcnsynth.analysis.note_extent import LEAST_S
from gcnsynth.analysis.spectra import decibels
from gcnsynth.errors import FitError
from gcnsynth.fit.notes.clips import Clip
from gcnsynth.model.modes import Real
from gcnsynth.tables import Audio

MOST_S = 2 * 3600

_HOP_S, _HOPS = 0.02, 2  # in a frame
_EDGES_HZ = [*range(50, 400, 50), *np.geomspace(400, 7000, 18).tolist()]
_PAST = 8  # frames, longer than the beats between a bass note's partials
_RISE_DB = 2.0  # the mean over the bands, at a blow
_RANGE_DB = 80.0
_LEAD_S = 0.08
_LOUDER_DB = 4.0  # than before it, for a blow to start a note
_OVERLAP_DB = 15.0


def split(clip: Clip) -> tuple[list[Clip], int]:
    """The sounds in a file that last long enough to be notes, and the number that do not.

    If there is one, it keeps what the clip says of its key and velocity.
    """
    bands, hop, rate, decoded = _read(clip)
    if len(bands) < 2 * _PAST:
        return [clip], 0
    # Noise comes and goes in each band, so rises count from a little above it.
    floor = 4 * np.percentile(bands, 5, axis=0) + bands.max() * 10 ** (-_RANGE_DB / 10) + 1e-30
    levels = decibels(np.vstack([np.zeros((_PAST, len(floor))), bands]) + floor)
    past = ndimage.maximum_filter1d(levels, _PAST - 2, axis=0)[_PAST // 2 - 1 :][: len(bands)]
    rises = np.maximum(levels[_PAST:] - past, 0).mean(axis=1)
    blows = signal.find_peaks(np.append(0, rises), _RISE_DB, distance=5)[0] - 1

    total, noise = np.append(np.zeros(15), bands.sum(axis=1)), floor.sum()
    clips, brief = [], 0
    for blow, end in zip(blows.tolist(), [*blows[1:].tolist(), len(bands)], strict=False):
        # Medians, so that a tap counts for nothing.
        before, after = np.median(total[blow:][:13]), np.median(total[blow + 15 :][:10])
        louder_db = decibels(after / max(before, noise / 2))
        is_brief = (end - blow) * _HOP_S < LEAST_S + _LEAD_S
        brief += bool(is_brief and louder_db > -_LOUDER_DB)
        if is_brief or louder_db < _LOUDER_DB:
            continue
        start = max(0, blow * hop - round(_LEAD_S * rate))
        overlaps = before > noise and decibels(after / before) < _OVERLAP_DB
        frames = (end - 2) * hop - start
        at_s = blow * hop / rate
        clips.append(replace(clip, start=start, frames=frames, at_s=at_s, overlaps=bool(overlaps)))
    if len(clips) <= 1 and brief < 3:
        return [clip], 0
    return [replace(each, key=None, decoded=decoded) for each in clips], brief


def _read(clip: Clip) -> tuple[Real, int, int, Audio | None]:
    """Powers as (frames, bands), the samples from one frame to the next, and the rate.

    Last comes the audio of a file that cannot seek, which is kept in a nameless file on disk.
    """
    rows = [np.empty((0, len(_EDGES_HZ) - 1))]
    with opened(clip.file) as file, tempfile.TemporaryFile() as spool:
        rate = file.samplerate
        if file.frames > MOST_S * rate:
            raise FitError(f"{clip.file}: it is over the limit of {MOST_S // 3600} hours")
        hop = max(1, round(_HOP_S * rate))
        size = _HOPS * hop
        window = signal.get_window("hann", size).astype(np.float32)
        band = np.digitize(fft.rfftfreq(size, 1 / rate), _EDGES_HZ)
        shares = (band[:, None] == np.arange(1, len(_EDGES_HZ))).astype(np.float32)
        audio = np.empty((0, file.channels), np.float32)
        while len(block := file.read(500 * hop, "float32", always_2d=True)):
            if not file.seekable():
                spool.write(block.data)
            audio = np.vstack([audio[hop - size :], np.nan_to_num(block)])
            if len(audio) >= size:
                frames = np.lib.stride_tricks.sliding_window_view(audio, size, axis=0)[::hop]
                rows.append((np.abs(fft.rfft(frames * window)) ** 2).mean(axis=1) @ shares)
        spool.flush()
        decoded = (
            np.memmap(spool, np.float32, "r").reshape(-1, file.channels) if spool.tell() else None
        )
    return np.vstack(rows), hop, rate, decoded
