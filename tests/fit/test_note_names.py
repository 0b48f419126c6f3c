"""What file names and SFZ text say of each note, before anything is heard."""

from pathlib import Path

import pytest

from gcnsynth.errors import FitError
from gcnsynth.fit.notes import names, sfz


def named(*files):
    return [(c.key, c.velocity) for c in names.clips([Path(file) for file in files], Path())]


@pytest.mark.parametrize(
    ("name", "key", "velocity"),
    [
        ("C4.ogg", 60, None),
        ("FF A2.flac", 45, 112),
        ("F A2.flac", 45, 96),
        ("Ds3v12.wav", 51, 97),
        ("D#1v9.ogg", 27, 77),
        ("A0v2.ogg", 21, None),
        ("Piano.pp.Bb0.aiff", 22, 33),
        ("bb3.wav", 58, None),
        ("b3.wav", 59, None),
        ("PianoF\u266f4Loud.wav", 66, 112),
        ("Yamaha C5 - A-1 vel100.wav", 9, 100),
        ("mp/Fis_2.wav", 42, 64),
        ("H3.wav", 59, None),
        ("k060_v007.wav", 60, 7),
        ("take1.wav", None, None),
        ("Voice 001.wav", None, None),
    ],
)
def test_a_name(name, key, velocity):
    assert named(name) == [(key, velocity)]


def test_few_layers_span_the_range_and_extras_are_passed_over():
    files = "C4v1.wav", "C4v2.wav", "C4v3.wav", "pedalD1.wav", "harmLC4.wav", "rel1.wav", "demo.wav"
    assert named(*files) == [(60, 38), (60, 74), (60, 109)]
    assert named("No Pedal C4.wav", "No Pedal D4.wav") == [(60, None), (62, None)]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def clips(text, encoding="utf-8"):
        Path("piano.sfz").write_text(text, encoding=encoding)
        return sfz.Instrument(Path("piano.sfz")).clips()

    return clips


def test_an_instrument_as_libraries_write_it(read):
    Path("Data/Samples 48k").mkdir(parents=True)
    Path("Data/Samples 48k/Flügel C4v1.WAV").touch()
    Path("Data/keys.txt").write_text(
        "<region> sample=flügel C4$VEL.$EXT key=c4 // middle C\r\n"
        "<region>sample=F#4$VELb.$EXT lokey=65 hikey=67 pitch_keycenter=f#4 tune=-7 offset=10\r\n",
        encoding="utf-8",
    )
    text = r"""
        #define $EXT wav
        <control> default_path=data\Samples 48k\ set_cc20=64
        <global> volume=-3 /* <region> sample=never.wav
        */ <master> hivel=60
        <group> lovel=21 #define $VEL v1
        #include "Data\keys.txt"
        <master> lovel=100 <group> volume=2 group_volume=1 locc20=60
        #define $VEL v2
        #include "Data/keys.txt"
        <group> trigger=release <region> sample=rel.wav key=60
        <group> locc64=64 <region> sample=resonance.wav key=60
        <group> on_locc64=126 on_hicc64=127 <region> sample=pedal.wav
        <group> <region> sample=*silence <region> sample=x.wav key=-1
        <group> sw_default=c1 sw_last=d1 <region> sample=other.wav
        <curve> v000=0 <global> <control> octave_offset=1
        <region> sample=last.wav key=48 transpose=2 end=99"""
    clips = read(text, "utf-8-sig")
    assert clips[0].file.samefile("Data/Samples 48k/Flügel C4v1.WAV")
    assert [(c.file.as_posix().lower(), c.key, c.velocity, c.gain_db) for c in clips] == [
        ("data/samples 48k/flügel c4v1.wav", 60, 40, -3),
        ("data/samples 48k/f#4v1b.wav", 66, 40, -3),
        ("data/samples 48k/flügel c4v2.wav", 60, 114, 3),
        ("data/samples 48k/f#4v2b.wav", 66, 114, 3),
        ("last.wav", 58, None, 0),
    ]
    assert (clips[1].cents, clips[1].start, clips[-1].frames) == (-7, 10, 100)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no region plays a sample"),
        ('#include "piano.sfz"', "it includes itself"),
        ('#include "gone.sfz"', "gone.sfz: No such file"),
        ("<region> sample=a.wav key=middle", "the region of a.wav"),
        ("<region> sample=a.wav volume=nan", "volume cannot be nan"),
        ("#define $A xx\n" + "#define $A $A$A\n" * 40, "over the limit"),
        ("<\0r\0e\0g\0", "not UTF-8 text"),
    ],
    ids=range(7),
)
def test_a_bad_instrument_is_refused_with_the_cause(read, text, message):
    with pytest.raises(FitError, match=message):
        read(text)
