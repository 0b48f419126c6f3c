"""Audio files, through libsndfile."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import soundfile

from gcnsynth.offline.encoding import Encoding
from gcnsynth.offline.pcm import Quantizer
from gcnsynth.tables import Audio

WAV_MOST_BYTES = 2**32 - 2**16  # of samples: the header's sizes have 32 bits

_SUBTYPES = {2: "PCM_16", 3: "PCM_24", 4: "FLOAT"}
_VORBIS_FRAMES = 16384  # libvorbis puts a copy of its first input on the stack
# From sndfile.h. soundfile declares the functions that take these, but does not wrap them.
_SET_ADD_PEAK_CHUNK, _UPDATE_HEADER_NOW, _TITLE = 0x1050, 0x1060, 1
_library, _ffi = soundfile._snd, soundfile._ffi


class _File(soundfile.SoundFile):  # type: ignore[misc]
    def flush(self) -> None:
        """Closing calls this, which would wait until the whole file has reached the disk."""


@contextmanager
def audio_file(
    file: BinaryIO, encoding: Encoding, rate: int, title: str, most_frames: int
) -> Iterator[Callable[[Audio], None]]:
    """Yield a function that adds audio to `file`. A WAV that may pass 4 GB is written as RF64."""
    container = encoding.type.upper()
    subtype = _SUBTYPES[encoding.sample_bytes] if container in ("WAV", "FLAC") else None
    most_bytes = most_frames * encoding.channels * encoding.sample_bytes
    if container == "WAV" and most_bytes > WAV_MOST_BYTES:
        container = "RF64"
    quantizer, descriptor = Quantizer(encoding.sample_bytes), file.fileno()

    def write(audio: Audio) -> None:
        if encoding.type == "wav":
            data = quantizer.raw(audio)
            if _library.sf_write_raw(sound._file, _ffi.from_buffer(data), len(data)) != len(data):
                raise soundfile.LibsndfileError(_library.sf_error(sound._file))
        elif encoding.type == "flac":
            samples = quantizer.integers(audio)
            samples <<= 32 - 8 * encoding.sample_bytes
            sound.write(samples.reshape(len(audio), -1))
        else:
            for first in range(0, len(audio), _VORBIS_FRAMES):
                sound.write(audio[first : first + _VORBIS_FRAMES])

    try:
        # libsndfile gets a descriptor of its own, as a failure to open closes it regardless.
        with _File(
            os.dup(descriptor), "w", rate, encoding.channels, subtype, format=container
        ) as sound:
            # A peak chunk holds the time of day, and raw writes would not fill it in.
            _library.sf_command(sound._file, _SET_ADD_PEAK_CHUNK, _ffi.NULL, 0)
            if title:
                text = title.encode("latin-1" if container == "MP3" else "utf-8", "replace")
                _library.sf_set_string(sound._file, _TITLE, text)
            yield write
            if container in ("FLAC", "MP3") and not sound.frames:  # else they would be empty
                _library.sf_command(sound._file, _UPDATE_HEADER_NOW, _ffi.NULL, 0)
    except soundfile.LibsndfileError as error:
        _try_one_more_byte(descriptor)
        raise OSError(error.error_string) from error
    _try_one_more_byte(descriptor)


def _try_one_more_byte(descriptor: int) -> None:
    """Raise if the disk is full. libsndfile hides the cause, and on closing the failure too."""
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        size = os.lseek(descriptor, 0, os.SEEK_END)
        os.write(descriptor, b"\0")
        os.ftruncate(descriptor, size)
