"""What the reader says: notices, titles, and the names of other formats."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import tarfile
import zipfile

import mido
import numpy as np
import pytest
import soundfile
from midi.builders import C4, PLAIN, TUNE, meta, rows, smf

from gcnsynth.errors import MidiError
from gcnsynth.midi import Note, load

TEN_MINUTES, DAYS = "a39400", "ffffff7f"


@pytest.mark.parametrize(
    ("events", "options", "notice"),
    [
        ("00 902464 8360 ff0100", {}, "no note-off comes for 1 key"),
        ("00 b07b00 00 903c50 00 913c50 00 803c40", {}, "no note-off comes for 1 key"),
        ("00 903c01 10 803c40", {}, "silently, so every note will not be heard"),
        ("00 903c01 10 803c40" + C4, {}, "silently, so 1 note will not be heard"),
        (TEN_MINUTES + C4[2:], {}, "the first note comes after 600 s"),
        ("00 b00140" + C4, {}, "ignored 1 modulation message"),
        ("00 b0417f" + C4, {}, "ignored 1 portamento message"),
        ("00 d040" + C4, {}, "ignored 1 aftertouch message"),
        ("00 993c50", {}, "no notes to play but drums; --channels can pick channel 10"),
        (C4, {"channels": [5]}, "the file has notes on track 1 and channel 1"),
        (C4, {"transpose": 60}, "there are no notes to play"),
        ("00 c028" + C4, {}, "other instruments are played on the piano (violin)"),
    ],
)
def test_notices(events, options, notice):
    assert notice in load(smf(events), **options).notices[-1]


@pytest.mark.parametrize(
    "events",
    [
        "00 903c50 10 b07b00",
        "00 903c50 10 903c50 10 803c40",
        "00 b00100 00 b04100 00 d000 00 b00a20 00 c001 00 c128" + C4,
        C4 + "cb00 ff0100",  # ten seconds of silence are meant
    ],
)
def test_no_notice_without_cause(events):
    performance = load(smf(events))
    assert (performance.notices, performance.end) == ((), performance.duration)


@pytest.mark.parametrize("stray", ["ff0100", "b04000", "b07b00"])
def test_a_late_end_of_track_is_not_the_end_of_the_music(stray):
    music = "00 b0407f" + C4 + "8740 b04000"
    late, days = (load(smf(music + delta + stray)) for delta in (TEN_MINUTES, DAYS))
    assert (late.end, late.duration, days.end, days.duration) == (1.5, 601.5, 1.5, 1.5)
    assert rows(days) == rows(load(smf(music)))
    assert "601 s after its last note" in late.notices[0]
    assert days.notices[0].endswith("that silence is left out")


@pytest.mark.parametrize("velocity", [1.0, np.float32(1), True])
def test_a_velocity_on_a_scale_up_to_one_is_refused(velocity):
    with pytest.raises(MidiError, match="index 1: the velocity runs from 1 to 127"):
        load([Note(64, 80, 0, 1), Note(60, velocity, 0, 1)])


def test_whole_velocities_keep_their_meaning():
    notes = [Note(60, 1, 0, 1), Note(62, np.uint8(1), 0, 1), Note(64, 80.0, 0, 1)]
    assert load(notes).messages[:3, 2].tolist() == [1, 1, 80]


@pytest.mark.parametrize(
    ("title", "encoding"),
    [
        ("Für Elise", "cp1252"),
        ("Prélude – Nº 1 © 1998", "cp1252"),  # noqa: RUF001
        ("Gymnopédie", "mac-roman"),
        ("Dvořák Humoreska", "cp1250"),
        ("Лунная соната", "cp1251"),
        ("月光ソナタ", "cp932"),
        ("月光奏鸣曲", "gbk"),
        ("給愛麗絲", "big5"),
        ("월광 소나타", "cp949"),
        ("月光 Für", "utf-8"),
        ("月光 Für", "utf-8-sig"),
    ],
)
def test_titles_come_out_as_typed(title, encoding):
    data = smf(meta(3, title.encode(encoding) + b"\0\0") + C4)
    assert load(data).title == title
    assert load(mido.MidiFile(file=io.BytesIO(data))).title == title


def test_an_ascii_title_does_not_import_chardet():
    data = smf(meta(3, b"Title") + meta(1, b"\xa9") + TUNE)
    code = f"import sys, gcnsynth.midi as m; m.load({data!r}); sys.exit('chardet' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def zipped(name):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(name, PLAIN)
    return data.getvalue()


def audio(kind):
    soundfile.write(data := io.BytesIO(), np.zeros(2000), 44100, format=kind)
    return data.getvalue()


XML = '<?xml version="1.0"?>\n<score-partwise version="4.0">'
OTHER_FORMATS = [
    (b"SMF2CLIP\0\x40\0\0", "MIDI 2.0 clip", "MIDI 1.0"),
    (gzip.compress(PLAIN), "gzip", "gunzip"),
    (gzip.compress(PLAIN, 0), "gzip", "gunzip"),
    (bz2.compress(PLAIN), "bzip2", "bunzip2"),
    (lzma.compress(PLAIN), "xz", "unxz"),
    (tarfile.TarInfo("a.mid").tobuf() + PLAIN, "tar", "unpack"),
    (zipped("a.mid"), "ZIP", "unpack"),
    (zipped("a.mscx"), "MuseScore", "export"),
    (zipped("META-INF/container.xml"), "MusicXML", "export"),
    (XML.encode(), "MusicXML", "export"),
    (XML.encode("utf-16"), "MusicXML", "export"),
    (b'<?xml version="1.0"?>\n<museScore version="4.2">', "MuseScore", "export"),
    *((audio(kind), kind, "transcription") for kind in ("WAV", "AIFF", "FLAC", "MP3")),
    (audio("OGG"), "Ogg", "transcription"),
    (b"%PDF-1.7", "PDF", "printed music"),
    (b"<!DOCTYPE html>", "web page", "download"),
    (b"version https://git-lfs.github.com/spec/v1", "Git LFS", "git lfs pull"),
    (b"%abc\r\nX:1\r\nT:Tune", "ABC", "abc2midi"),
    (b'\\version "2.24"', "LilyPond", "\\midi"),
]


@pytest.mark.parametrize(("data", "name", "way"), OTHER_FORMATS, ids=[f[1] for f in OTHER_FORMATS])
def test_a_refusal_names_the_format_and_the_way(data, name, way):
    with pytest.raises(MidiError) as error:
        load(data)
    _, given, advice = str(error.value).split(": ")
    assert name in given
    assert way in advice


def test_a_large_recording_is_named_too():
    with pytest.raises(MidiError, match="WAV audio"):
        load(audio("WAV") + bytes(2**25))
