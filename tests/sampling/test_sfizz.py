"""The exported library in sfizz, against the model."""

import numpy as np
import pysfizz
import pytest
import soundfile

import gcnsynth
from gcnsynth.analysis.partials import nominal_hz
from gcnsynth.analysis.spectra import spectrum
from gcnsynth.cli.main import main
from gcnsynth.sampling import library, samples

RATE, BLOCK = 48000, 480
DAMPED, UNDAMPED = (36, 64, 84), 96


def export(folder, patch, *words):
    path = folder / "new" / "piano.sfz"
    with pytest.MonkeyPatch.context() as patching:
        for module, name, value in patch:
            patching.setattr(module, name, value)
        assert main(["export", "-o", str(path), "--backend", "cpu", *words]) == 0
    return Sampler(path)


class Sampler:
    def __init__(self, path):
        self.path, self.synth = path, pysfizz.Synth(RATE, BLOCK)
        # On a busy machine sfizz's reading from disk can fall behind, and cut a note short.
        in_memory = path.with_name("in-memory.sfz")
        in_memory.write_text(f'<control> hint_ram_based=1\n#include "{path.name}"\n')
        assert self.synth.load_sfz_file(in_memory)

    def play(self, messages, seconds):
        sfizz, blocks = self.synth._synth, []
        sfizz.all_sound_off()
        for block in range(round(seconds * RATE / BLOCK)):
            for at, status, *data in messages:
                if round(at * RATE / BLOCK) == block:
                    {0x80: sfizz.note_off, 0x90: sfizz.note_on, 0xB0: sfizz.cc}[status](0, *data)
            blocks.append(np.transpose(sfizz.render_block()).copy())
        for _, status, number, _ in messages:
            (sfizz.cc if status == 0xB0 else sfizz.note_off)(0, number, 0)
        return np.concatenate(blocks)


def model(messages, seconds, **options):
    with gcnsynth.Synth(backend="cpu", **options) as synth:
        pieces, now = [], 0
        for at, *message in [*messages, (seconds + synth.latency / RATE,)]:
            if frames := round(at * RATE) - now:
                pieces.append(synth.process(frames).copy())
            now += frames
            if message:
                synth.send_bytes(*message)
    return np.concatenate(pieces)[synth.latency :]


def level(audio, start=0.0, end=None):
    return 10 * np.log10(
        np.mean(audio[round(start * RATE) : end and round(end * RATE)] ** 2.0) + 1e-30
    )


def partial_hz(audio, key):
    """The frequency of the first partial that lies above 100 Hz."""
    hz, power = spectrum(audio.T, RATE, 0, 0.5)
    near = np.abs(hz - nominal_hz(key) * np.ceil(100 / nominal_hz(key))) < 0.2 * nominal_hz(key)
    return np.average(hz[near], weights=(power[near] / power[near].max()) ** 2)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """All keys, with short samples."""
    short = [(samples, name, 0.65) for name in ("_NOTE_S", "_RESONANCE_S", "_RING_S")]
    return export(tmp_path_factory.mktemp("whole"), short)


@pytest.fixture(scope="module")
def some(tmp_path_factory):
    """A few keys as they are exported, and sfizz's own gain."""
    sampler = export(tmp_path_factory.mktemp("some"), [(library, "ALL_KEYS", [*DAMPED, UNDAMPED])])
    note = [(0, 0x90, 64, 90)]
    return sampler, level(sampler.play(note, 0.5)) - level(model(note, 0.5))


def test_every_key_is_in_tune_and_as_loud_as_the_model(whole):
    velocities, gaps = np.random.default_rng(0).permutation(np.arange(2, 128)), []
    for key in range(21, 109):
        for velocity in velocities[key - 21 :: 88].tolist():
            note = [(0, 0x90, key, velocity)]
            heard, meant = whole.play(note, 0.5), model(note, 0.5)
            gaps.append(level(heard) - level(meant))
            assert abs(1200 * np.log2(partial_hz(heard, key) / partial_hz(meant, key))) < 2, key
    assert len(gaps) == 126
    assert np.abs(gaps - np.median(gaps)).max() < 0.75


def test_the_level_follows_another_velocity_curve_with_few_layers(tmp_path):
    words = "--preset upright --set hammer.velocity_curve=2.5 --layers 2 --type wav --dry --gain 6"
    sampler = export(tmp_path, [(library, "ALL_KEYS", [90])], *words.split())
    options = {"preset": "upright", "settings": {"hammer.velocity_curve": 2.5}, "dry": True}
    notes = [[(0, 0x90, 90, velocity)] for velocity in range(2, 128, 5)]
    gaps = [level(sampler.play(n, 0.5)) - level(model(n, 0.5, **options)) for n in notes]
    assert np.ptp(gaps) < 1
    # sfizz's own gain is -7.35 dB, with 4.15 dB for the volume controller's default.
    assert np.median(gaps) == pytest.approx(6 - 11.5, abs=0.3)


def test_a_silent_press_is_silent(some):
    assert not some[0].play([(0, 0x90, 64, 1), (0.1, 0x80, 64, 0)], 0.3).any()


@pytest.mark.parametrize("key", DAMPED)
@pytest.mark.parametrize("held", [0.15, 0.4, 1.2])
def test_a_release_is_damped_and_leaves_the_room_ringing(some, key, held):
    sampler, gain = some
    note = [(0, 0x90, key, 100), (held, 0x80, key, 64)]
    heard, meant = sampler.play(note, held + 1), model(note, held + 1)
    for start, end, within in (0, 0.15, 3), (0.3, 1, 6):
        window = held + start, held + end
        assert level(heard, *window) - gain == pytest.approx(level(meant, *window), abs=within)


def test_the_top_keys_have_no_dampers(some):
    note = [(0, 0x90, UNDAMPED, 100)]
    held = some[0].play(note, 0.6)
    assert np.allclose(some[0].play([*note, (0.05, 0x80, UNDAMPED, 64)], 0.6), held, atol=1e-6)


def test_a_damper_is_heard_after_the_softest_note(some):
    sampler, gain = some
    note = [(0, 0x90, 84, 2), (1, 0x80, 84, 64)]
    heard = level(sampler.play(note, 1.1), 1) - gain
    assert heard == pytest.approx(level(model(note, 1.1), 1), abs=4)
    assert heard > level(sampler.play(note[:1], 1.1), 1) - gain + 6


def test_the_pedal_holds_notes_and_wakes_the_other_strings(some):
    sampler, gain = some
    note = [(0, 0xB0, 64, 127), (1.5, 0x90, 84, 83), (1.6, 0x80, 84, 64)]
    heard, meant = sampler.play(note, 4)[2 * RATE :], model(note, 4)[2 * RATE :]
    plain = sampler.play(note[1:2], 4)[2 * RATE :]
    heard, plain = (audio * 10 ** (-gain / 20) for audio in (heard, plain))
    assert level(heard) == pytest.approx(level(meant), abs=1)
    assert level(heard - meant) < level(plain - meant) - 6
    lifted = sampler.play([*note, (1.8, 0xB0, 64, 0)], 2.5)
    assert level(lifted, 2.2) - gain < level(heard, 0.2, 0.5) - 5


def test_a_light_foot_holds_nothing(some):
    note = [(0, 0x90, 36, 100), (0.2, 0x80, 36, 64)]
    assert np.allclose(
        some[0].play([(0, 0xB0, 64, 10), *note], 1), some[0].play(note, 1), atol=1e-3
    )


def test_the_pedal_is_heard_once_each_way(some):
    sampler, gain = some
    press = [(0, 0xB0, 64, 127), (1, 0xB0, 64, 0)]
    heard, meant = sampler.play(press, 1.4), model(press, 1.4)
    for window in (0, 0.4), (1, 1.4):
        assert level(heard, *window) - gain == pytest.approx(level(meant, *window), abs=2)
    slowly = [(depth / 100, 0xB0, 64, depth) for depth in range(100, 128)]
    assert level(sampler.play(slowly, 1.67), 1.27) == pytest.approx(level(heard, 0, 0.4), abs=0.5)


def test_samples_start_at_once_end_in_silence_and_do_not_clip(some):
    files = list(some[0].path.with_name("piano-samples").iterdir())
    assert len(files) == 4 * (library.LAYERS + 1) + 3 * 2 + 2
    for file in files:
        audio, _ = soundfile.read(file)
        assert 0.85 < np.abs(audio).max() < 0.9, file
        assert np.abs(audio[-48:]).max() < 1e-3, file
        if file.name.startswith("k"):
            assert np.abs(audio[: RATE // 50]).max() > 0.1, file
