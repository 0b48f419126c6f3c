"""Scaling to a fixed peak, in constant memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from gcnsynth.tables import Audio

PEAK_DB = -1.0  # leaves room for the overshoot of resamplers and lossy codecs

_CHUNK_FRAMES = 1 << 18


def peak_of(audio: Audio) -> float:
    """The largest magnitude."""
    return float(max(audio.max(initial=0), -audio.min(initial=0)))


def normalized(chunks: Iterable[Audio], channels: int, folder: Path | None) -> Iterator[Audio]:
    """The same audio with its peak at `PEAK_DB`. It waits in a nameless file in `folder`."""
    import tempfile

    with tempfile.TemporaryFile(dir=folder) as spool:
        peak = 0.0
        for chunk in chunks:
            peak = max(peak, peak_of(chunk))
            spool.write(chunk.data)
        spool.seek(0)
        gain = np.float32(10 ** (PEAK_DB / 20) / peak if peak else 1)
        buffer = np.empty((_CHUNK_FRAMES, channels), np.float32)
        while size := spool.readinto(buffer.data):
            chunk = buffer[: size // buffer[0].nbytes]
            chunk *= gain
            yield chunk
