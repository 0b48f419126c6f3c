"""Writes WAV and RF64, to files, pipes and live recordings.

libsndfile refuses pipes, converts to 24 bits slowly, and stamps float files with the time of day.
"""

import struct
from typing import BinaryIO

from gcnsynth.files.encoding import Encoding, Quantizer
from gcnsynth.tables import Audio

MOST_BYTES = 2**32 - 2**16  # of samples in a plain WAV file, whose sizes have 32 bits

_UNKNOWN = 0xFFFFFFFF  # readers take this size to mean "up to the end", or in RF64 "see ds64"
_MOST_TITLE_BYTES = 2000  # libsndfile does not read a tag of 2 KiB
_INTEGERS, _FLOATS = 1, 3


class WavWriter:
    """Adds audio to `file`, whose header says "length unknown" until it is updated.

    If `most_frames` would not fit a plain WAV file, the file is RF64. A stream, for which it is
    not given, has the bare 44-byte header that the simplest readers expect.
    """

    def __init__(
        self,
        file: BinaryIO,
        encoding: Encoding,
        rate: int,
        title: str = "",
        most_frames: int | None = None,
    ) -> None:
        self._file, self._quantizer = file, Quantizer(encoding.sample_bytes)
        self._frame_bytes = frame = encoding.channels * encoding.sample_bytes
        kind = _FLOATS if encoding.format == "float" else _INTEGERS
        fields = kind, encoding.channels, rate, rate * frame, frame, 8 * encoding.sample_bytes
        self._format, self._tags = _chunk(b"fmt ", struct.pack("<HHIIHH", *fields)), _tags(title)
        self._rf64 = (most_frames or 0) * frame > MOST_BYTES
        self._has_fact = kind == _FLOATS and most_frames is not None
        self._size = 0
        header = self._header(_UNKNOWN)
        self._put(header)
        file.flush()
        self._starts_file = file.seekable() and file.tell() == len(header)

    def write(self, audio: Audio) -> None:
        """Add these frames."""
        data = self._quantizer.raw(audio)
        self._put(data)
        self._size += len(data)

    def update_header(self) -> None:
        """Flush, and fill in the length so far, unless the file cannot seek."""
        file = self._file
        file.flush()
        if not self._starts_file:
            return
        end = file.tell()
        file.seek(0)
        self._put(self._header(self._size))
        file.flush()
        if file.tell() > end:  # the shell opened it for appending
            file.truncate(end)
        file.seek(end)

    def finish(self) -> None:
        """End the audio. The file stays open."""
        self._put(bytes(self._size % 2))  # every chunk is padded to an even size
        self.update_header()

    def _put(self, data: bytes | memoryview) -> None:
        while data:  # an unbuffered stream may take only a part
            data = data[self._file.write(data) :]

    def _header(self, size: int) -> bytes:
        frames = size // self._frame_bytes
        fact = _chunk(b"fact", _size32(frames)) if self._has_fact else b""
        chunks = self._format + fact + self._tags + b"data"
        whole = len(b"WAVE") + len(chunks) + 4 + size + size % 2
        if not self._rf64:
            return b"RIFF" + _size32(whole) + b"WAVE" + chunks + _size32(size)
        sizes = struct.Struct("<QQQI")
        ds64 = _chunk(b"ds64", sizes.pack(whole + 8 + sizes.size, size, frames, 0))
        return b"RF64" + _size32(_UNKNOWN) + b"WAVE" + ds64 + chunks + _size32(_UNKNOWN)


def _tags(title: str) -> bytes:
    if not title:
        return b""
    text = title.encode(errors="replace")[:_MOST_TITLE_BYTES].decode(errors="ignore").encode()
    ending = bytes(2 - len(text) % 2)  # a terminator, and an even size
    return _chunk(b"LIST", b"INFO" + _chunk(b"INAM", text + ending))


def _chunk(name: bytes, body: bytes) -> bytes:
    return name + _size32(len(body)) + body


def _size32(size: int) -> bytes:
    return struct.pack("<I", min(size, _UNKNOWN))
