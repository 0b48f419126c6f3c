"""WAV for pipes, which libsndfile refuses because it cannot go back to fill in the length."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from gcnsynth.offline.encoding import Encoding
from gcnsynth.offline.pcm import Quantizer
from gcnsynth.tables import Audio

_HEADER = struct.Struct("<4sI4s 4sIHHIIHH 4sI")
_UNKNOWN = 0xFFFFFFFF  # readers take this length to mean "up to the end"
_INTEGERS, _FLOATS = 1, 3


@contextmanager
def wav_stream(file: BinaryIO, encoding: Encoding, rate: int) -> Iterator[Callable[[Audio], None]]:
    """Yield a function that adds audio to `file`. The length is filled in where that can be."""
    quantizer = Quantizer(encoding.sample_bytes)

    def write(audio: Audio) -> None:
        data = quantizer.raw(audio)
        while data:  # an unbuffered stream may take only a part
            data = data[file.write(data) :]

    file.write(_header(encoding, rate, _UNKNOWN))
    file.flush()
    first = file.tell() if file.seekable() else 0
    yield write
    file.flush()
    if first == _HEADER.size:
        _fill_in(file, _header(encoding, rate, file.tell() - first))


def _header(encoding: Encoding, rate: int, size: int) -> bytes:
    width, channels = encoding.sample_bytes, encoding.channels
    kind, frame = _FLOATS if encoding.format == "float" else _INTEGERS, width * channels
    return _HEADER.pack(
        *(b"RIFF", min(size + _HEADER.size - 8, _UNKNOWN), b"WAVE"),
        *(b"fmt ", 16, kind, channels, rate, rate * frame, frame, 8 * width),
        *(b"data", min(size, _UNKNOWN)),
    )


def _fill_in(file: BinaryIO, header: bytes) -> None:
    end = file.tell()
    file.seek(0)
    file.write(header)
    file.flush()
    if file.tell() > end:  # the shell opened it for appending
        file.truncate(end)
    file.seek(end)
