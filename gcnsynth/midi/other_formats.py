"""Names what was given in place of a MIDI file, and the way from it to one."""

import re

_UNPACK = "unpack it, and give the MIDI file inside"
_NOTATION = "open it in a notation program such as MuseScore, and export it as MIDI"
_EXPORT = "export it as MIDI from that program"
_AUDIO = "it holds sound, not notes; a transcription program can make a MIDI file of it"
_SCAN = "a program that reads printed music can make a MIDI file of a score"

# A pattern for the start of the file, what it is, and what to do. The first that matches counts.
_ARCHIVES = (
    (rb"PK\x03\x04.*\.mscx", "a MuseScore score", "export it as MIDI from MuseScore"),
    (rb"PK\x03\x04.*(?:musicxml|META-INF/container\.xml)", "compressed MusicXML", _NOTATION),
    (rb"PK\x03\x04.*score\.gpif", "a Guitar Pro score", _EXPORT),
    (rb"PK(?:\x03\x04|\x05\x06)", "a ZIP archive", _UNPACK),
    (rb"\x1f\x8b", "gzip data", "unpack it with gunzip"),
    (rb"BZh[1-9]", "bzip2 data", "unpack it with bunzip2"),
    (rb"\xfd7zXZ", "xz data", "unpack it with unxz"),
    (rb"\x28\xb5\x2f\xfd", "Zstandard data", "unpack it with unzstd"),
    (rb"7z\xbc\xaf", "a 7-Zip archive", _UNPACK),
    (rb"Rar!", "a RAR archive", _UNPACK),
    (rb".{257}ustar", "a tar archive", _UNPACK),
)
_BINARY = (
    (rb"SMF2CLIP", "a MIDI 2.0 clip", "export it as MIDI 1.0 (.mid)"),
    (rb"(?:RIFF|RF64)....WAVE", "WAV audio", _AUDIO),
    (rb"FORM....AIF", "AIFF audio", _AUDIO),
    (rb"fLaC", "FLAC audio", _AUDIO),
    (rb"OggS", "Ogg audio", _AUDIO),
    (rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]", "MP3 audio", _AUDIO),
    (rb"....ftyp", "MP4 audio or video", _AUDIO),
    (rb"\x1a\x45\xdf\xa3", "WebM or Matroska audio or video", _AUDIO),
    (rb"RIFF....(?:sfbk|DLS )", "a SoundFont or DLS bank", "gcnsynth needs only the MIDI file"),
    (rb"%PDF", "a PDF document", _SCAN),
    (rb"\x89PNG", "a PNG picture", _SCAN),
    (rb"\xff\xd8\xff", "a JPEG picture", _SCAN),
    (rb"\x0fSIBELIUS", "a Sibelius score", _EXPORT),
    (rb"ENIGMA BINARY", "a Finale score", _EXPORT),
    (rb".FICHIER GUITAR|BCF[SZ]", "a Guitar Pro score", _EXPORT),
    (rb"FLhd", "an FL Studio project", _EXPORT),
    (rb"\x00\x05\x16\x07", "a macOS resource file", 'give the file without "._" in its name'),
)
_TEXT = (
    (rb".*<score-(?:partwise|timewise)", "MusicXML", _NOTATION),
    (rb".*<museScore", "a MuseScore score", "export it as MIDI from MuseScore"),
    (rb".*<mei[\s>]", "an MEI score", _NOTATION),
    (rb".*<REAPER_PROJECT", "a REAPER project", _EXPORT),
    (rb"(?i:.*<(?:!doctype html|html))", "a web page", "download the MIDI file itself"),
    (rb"version https://git-lfs", "a Git LFS pointer", "fetch the file with git lfs pull"),
    (rb'.*\\version\s*"', "LilyPond source", r"add a \midi block, and run lilypond"),
    (rb".*^\*\*kern", "a Humdrum score", "convert it with hum2mid"),
    (rb".*^X: ?\d+\s*$", "ABC notation", "convert it with abc2midi"),
    (rb".*^0, ?0, ?Header", "midicsv text", "convert it with csvmidi"),
)
_HEAD = 4096


def archive(data: bytes) -> str | None:
    """The refusal for an archive, which may show a MIDI file's header without being one."""
    return _refusal(_ARCHIVES, data[:_HEAD] + data[-_HEAD:])  # a ZIP lists its files at the end


def other_format(data: bytes) -> str | None:
    """The refusal for data without a MIDI file's header, if its format is known."""
    head = data[:_HEAD]
    return _refusal(_BINARY, head) or _refusal(_TEXT, head.replace(b"\0", b""))  # UTF-16 too


def _refusal(formats: tuple[tuple[bytes, str, str], ...], data: bytes) -> str | None:
    for pattern, name, way in formats:
        if re.match(pattern, data, re.DOTALL | re.MULTILINE):
            return f"this is {name}, not a MIDI file: {way}"
    return None
