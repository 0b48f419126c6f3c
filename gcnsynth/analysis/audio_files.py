"""Opens the user's recordings, and names the cause when it cannot."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gcnsynth.errors import FitError
from gcnsynth.system import advice

with advice.needing_libsndfile():
    import soundfile

_READABLE = {"aif", "aifc", "bwf", "mp2", "oga", "opus", "snd", "wave"} | {
    name.lower() for name in soundfile.available_formats() if name != "RAW"
}
# What phones and samplers write, and libsndfile does not read.
_OTHERS = {"3gp", "aac", "alac", "amr", "ape", "m4a", "mka", "mov", "mp4", "webm", "wma", "wv"}
_BANKS = {"exs", "gig", "ncw", "nki", "sf2", "sf3"}


class _File(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """soundfile would seek after each read, and at each seek an MP3 loses some frames."""
        return self.format != "MP3" and bool(super().seekable())


def is_audio(path: Path) -> bool:
    """Whether the suffix is that of a sound file, readable or not."""
    return path.suffix[1:].lower() in _READABLE | _OTHERS | _BANKS


@contextmanager
def opened(path: Path) -> Iterator[soundfile.SoundFile]:
    """A recording in any format that libsndfile reads. A failure in the block is a `FitError`.

    Give each read its number of frames.
    """
    try:
        with path.open("rb") as stream, _File(stream) as file:
            yield file
    except OSError as error:
        raise FitError(f"{path}: {error.strerror}") from error
    except soundfile.LibsndfileError as error:
        kind = path.suffix[1:].lower()
        if kind in _OTHERS:
            cause = f"{kind.upper()} files cannot be read; convert it to WAV or FLAC"
        elif kind in _BANKS:
            cause = f"{kind.upper()} files cannot be read; convert it to SFZ, or record its notes"
        else:
            cause = f"this is not a sound file that can be read ({error.error_string.rstrip('.')})"
        raise FitError(f"{path}: {cause}") from error
