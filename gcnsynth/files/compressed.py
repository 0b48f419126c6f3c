"""Writes FLAC, Ogg Vorbis and MP3 files, through libsndfile."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from gcnsynth.files.encoding import Encoding, Quantizer
from gcnsynth.system import advice
from gcnsynth.tables import Audio

with advice.needing_libsndfile():
    import soundfile

LIBRARY = f"libsndfile {soundfile.__libsndfile_version__}"

_FLAC_SUBTYPES = {2: "PCM_16", 3: "PCM_24"}
_VORBIS_FRAMES = 16384  # libvorbis puts a copy of its first input on the stack
_SFC_UPDATE_HEADER_NOW = 0x1060  # from sndfile.h


class _File(soundfile.SoundFile):  # type: ignore[misc]
    """The only user of soundfile's private parts, for what no public call does."""

    def flush(self) -> None:
        """Closing calls this, which would wait until the whole file has reached the disk."""

    def write_header(self) -> None:
        """FLAC and MP3 get their header with the first frame, so without one they are 0 bytes."""
        soundfile._snd.sf_command(self._file, _SFC_UPDATE_HEADER_NOW, soundfile._ffi.NULL, 0)


@contextmanager
def compressed_file(
    file: BinaryIO, encoding: Encoding, rate: int, title: str
) -> Iterator[Callable[[Audio], None]]:
    """Yield a function that adds audio to `file`."""
    container = encoding.type.upper()
    subtype = _FLAC_SUBTYPES[encoding.sample_bytes] if container == "FLAC" else None
    quantizer, descriptor = Quantizer(encoding.sample_bytes), file.fileno()

    def write(audio: Audio) -> None:
        if container == "FLAC":
            samples = quantizer.integers(audio)
            samples <<= 32 - 8 * encoding.sample_bytes
            sound.write(samples.reshape(len(audio), -1))
        else:
            for first in range(0, len(audio), _VORBIS_FRAMES):
                sound.write(audio[first : first + _VORBIS_FRAMES])

    if title and container == "MP3":
        file.write(_id3_tag(title))
        file.flush()
    try:
        # libsndfile gets a descriptor of its own, as a failure to open closes it regardless.
        with _File(
            os.dup(descriptor), "w", rate, encoding.channels, subtype, format=container
        ) as sound:
            if title and container != "MP3":
                sound.title = title
            yield write
            if container != "OGG" and not sound.frames:
                sound.write_header()
    except soundfile.LibsndfileError as error:
        _try_one_more_byte(descriptor)
        raise OSError(error.error_string) from error
    _try_one_more_byte(descriptor)


def _id3_tag(title: str) -> bytes:
    """An ID3v2.3 tag with the title in UTF-16, because libsndfile writes only Latin-1."""
    text = b"\x01" + title.encode("utf-16")
    frame = b"TIT2" + len(text).to_bytes(4) + bytes(2) + text
    size = bytes(len(frame) >> shift & 0x7F for shift in (21, 14, 7, 0))
    return b"ID3\x03\x00\x00" + size + frame


def _try_one_more_byte(descriptor: int) -> None:
    """Raise if the disk is full. libsndfile hides the cause, and on closing the failure too."""
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        size = os.lseek(descriptor, 0, os.SEEK_END)
        os.write(descriptor, b"\0")
        os.ftruncate(descriptor, size)
