"""Chromium works the window, and the JACK rig's recorder tells what each control has done."""

import json
import re

import numpy as np
import pytest
import soundfile
from gui.driver import said
from live.music import HUSH, messages_in, off, on, write_midi
from live.rig import Recorder
from playing import db as level
from playwright.sync_api import expect
from waiting import until

import gcnsynth
from gcnsynth.live import calibration
from gcnsynth.live.keyboard import journal

RATE = 48000
RIG = "--audio", "recorder", "--midi-api", "jack", "--set", "room.level_db=-45"
TABLET = {"viewport": {"width": 820, "height": 1100}, "has_touch": True}


def spectrum(audio):
    """The power at each whole number of hertz."""
    window = np.hanning(len(audio))[:, None]
    return (np.abs(np.fft.rfft(audio * window, RATE, axis=0)) ** 2).sum(axis=1)


def attack(audio, part=0.05):
    """A fifth of a second, from where the sound first reaches that part of its peak."""
    size = np.abs(audio).max(axis=1)
    return audio[np.argmax(size > part * size.max()) :][: RATE // 5]


def hertz(audio):
    """Of the strongest partial from G4 to B4, which are the keys that these tests play."""
    return 380 + spectrum(audio)[380:510].argmax()


def brightness(audio):
    power = spectrum(audio)
    return 10 * np.log10(power[1500:].sum() / power[:1500].sum())


def balance(audio):
    return level(audio[:, 0]) - level(audio[:, 1])


class Pianist:
    """Strikes the A above middle C on the rig's keyboard, and listens."""

    def __init__(self, keyboard, recorder):
        self.keyboard, self.recorder = keyboard, recorder

    def strike(self, velocity=90):
        self.keyboard.send(HUSH)
        self.recorder.wait_for_silence()
        first = len(self.recorder.cycles)
        self.keyboard.send(on(69, velocity))
        self.recorder.wait_for_sound(1e-4)
        self.recorder.take(0.25)
        return attack(self.recorder.audio(first))

    def hears(self, measure, wanted, velocity=90):
        """Strike until the measure is as wanted, since a change takes a moment to arrive."""
        found = []

        def matches():
            found.append(measure(self.strike(velocity)))
            return wanted(found[-1]) if callable(wanted) else abs(found[-1] - wanted) < 1.01

        until(matches, lambda: f"a {measure.__name__} of {wanted}, which was {found[-1]}")


@pytest.fixture
def pianist(keyboard, recorder):
    return Pianist(keyboard, recorder)


def test_each_control_of_the_sound_is_heard_and_all_is_as_it_was_left(
    gui, visit, pianist, keyboard, recorder, data_folder
):
    command, url = gui(*RIG)
    window = visit(url)
    page, plain = window.page, pianist.strike()
    assert hertz(plain) == 440

    window.knob("Pitch").press("End")  # while the note rings
    until(lambda: abs(hertz(recorder.take(0.2)) - 480) < 2, "the ringing note's new pitch")
    window.button("Undo").click()
    pianist.hears(hertz, 440)
    window.button("Redo").click()
    pianist.hears(hertz, 480)
    window.button("Compare").click()
    pianist.hears(hertz, 440)
    window.button("Compare").click()
    pianist.hears(hertz, 480)
    window.knob("Pitch").dblclick()
    pianist.hears(hertz, 440)

    window.drag(window.knob("Volume"), 0, 45)
    expect(window.knob("Volume")).to_have_attribute("aria-valuetext", "-13 dB")
    pianist.hears(level, level(plain) - 13)
    window.button("Learn").click()
    expect(window.knob("Volume")).to_have_class(re.compile("learnable"))
    window.knob("Volume").click()
    expect(window.knob("Volume")).to_contain_text("move one")
    keyboard.send((0xB0, 7, 60), (0xB0, 7, 98))
    expect(window.knob("Volume")).to_contain_text("CC 7")
    window.button("Learn").click()
    pianist.hears(level, level(plain))

    window.drag(page.get_by_label("Lid handle"), 80, 0)
    expect(window.knob("Lid")).to_have_attribute("aria-valuetext", "0°")
    pianist.hears(brightness, lambda now: now < brightness(plain) - 2)
    window.button("Undo").click()
    window.drag(page.get_by_label("Microphone 1").locator("circle"), 250, -150)
    expect(page.get_by_text("your own")).to_be_visible()
    pianist.hears(balance, lambda now: now < balance(plain) - 2)
    window.choose("Set-up", "recording")
    pianist.hears(balance, balance(plain))

    window.tab("All settings")
    window.button("Tuning").click()
    a4 = page.get_by_role("group", name="Stretch").locator(".point").nth(7)
    window.drag(a4, 0, -90)  # to the top, which is a semitone
    pianist.hears(hertz, 466)
    window.button("Save").click()
    page.get_by_label("Name").fill("sharp.toml")
    window.button("Save preset").click()
    said(command, "sharp.toml")
    saved = gcnsynth.preset.load(data_folder / "presets" / "sharp.toml")
    assert saved.tuning.stretch_cents(69) == 100

    window.choose("Preset", "felt")
    pianist.hears(brightness, lambda now: now < brightness(plain) - 6)
    keyboard.send((0xC0, 0))
    expect(page.locator(".top .q-select")).to_contain_text("concert-grand")
    pianist.hears(brightness, brightness(plain))
    window.choose("Preset", "sharp")
    pianist.hears(hertz, 466)
    page.close()
    assert command.interrupt() == 130

    assert json.loads((data_folder / "window.json").read_text())["format"] == 1
    # What the window has kept does not reach a render.
    assert hertz(gcnsynth.render([(69, 90, 0, 0.2)], backend="cpu", tail=0)) == 440
    command, url = gui()
    assert "playing through recorder" in command.said
    sharp = pianist.strike()
    assert hertz(sharp) == pytest.approx(466, abs=1)
    keyboard.send((0xB0, 7, 73))
    pianist.hears(level, level(sharp) - 10.2)
    expect(visit(url).page.get_by_role("tab", selected=True)).to_have_text("All settings")


def test_it_is_played_without_a_keyboard_and_no_page_leaves_a_key_down(gui, visit, recorder):
    command, url = gui(*RIG)
    window = visit(url)
    page, down = window.page, re.compile("down")

    def ringing(wanted):
        until(lambda: level(a := recorder.take(0.2)) > -70 and abs(hertz(a) - wanted) < 2, wanted)

    window.point(window.key(69), down=0.9)
    page.mouse.down()
    ringing(440)
    expect(window.key(69)).to_have_class(down)
    for meter in "Level", "Load":
        expect(page.get_by_role("meter", name=meter)).not_to_have_attribute("aria-valuenow", "0")
    page.mouse.up()
    recorder.wait_for_silence()

    window.choose("Set-up", "player")  # The list keeps the focus, and has "hall" under H.
    page.keyboard.down("KeyH")
    ringing(440)
    page.keyboard.up("KeyH")
    recorder.wait_for_silence()
    expect(page.locator(".q-select").last).to_contain_text("player")
    page.keyboard.down("Space")
    page.keyboard.press("KeyG")
    expect(window.button("Sustain")).to_have_attribute("aria-pressed", "true")
    recorder.take(0.5)
    ringing(392)
    page.keyboard.up("Space")
    recorder.wait_for_silence()

    tablet = visit(url, **TABLET)
    tablet.button("Sustain").tap()
    tablet.key(71).tap(position={"x": 6, "y": 76})
    ringing(494)
    page.keyboard.down("KeyG")
    expect(tablet.key(67)).to_have_class(down)
    tablet.page.close()
    expect(window.button("Sustain")).to_have_attribute("aria-pressed", "false")
    expect(window.key(67)).to_have_class(down)
    ringing(392)

    debugger = page.context.new_cdp_session(page)  # a browser that hangs with a key down
    debugger.send("Debugger.enable")
    debugger.send("Debugger.pause")
    until(lambda: messages_in(journal.takes()[0])[-1] == off(67, channel=14), "the key's release")
    recorder.wait_for_silence()
    debugger.send("Debugger.disable")
    page.close()
    assert command.interrupt() == 130
    (take,) = journal.takes()
    assert [m[1] for m in messages_in(take) if m[0] == 0x9E and m[2]] == [69, 69, 67, 71, 67]


def test_calibration_and_the_choice_of_devices_are_heard(
    gui, visit, pianist, server, keyboard, recorder
):
    other = Recorder(server, "other")
    command, url = gui(*RIG)
    window = visit(url)
    page, loud = window.page, level(pianist.strike(108))
    window.tab("Touch")
    expect(page.get_by_role("listitem", name="A4 sent 108, played 108")).to_be_visible()
    window.button("Calibrate").click()
    for step, velocity in enumerate([30, 45, 60], 1):
        expect(page.get_by_text(f"Step {step} of 4")).to_be_visible()
        keyboard.send(*[on(60, velocity), off(60)] * 5)
        window.button("Next").click()
    expect(page.get_by_text("Step 4 of 4")).to_be_visible()
    keyboard.send((0xB0, 64, 0), (0xB0, 64, 90))
    expect(page.get_by_text("The pedal is at 90")).to_be_visible()
    window.button("Finish").click()
    expect(page.get_by_text("soft 30, middle 45, loud 60; pedal from 90 to 0")).to_be_visible()
    pianist.hears(level, loud, velocity=60)
    expect(page.get_by_role("listitem", name="A4 sent 60, played 108").first).to_be_visible()
    assert list(calibration.load()) == ["Test Keys:out"]

    window.tab("Devices")
    page.get_by_role("switch", name="Test Keys:out").click()
    said(command, "waiting for a MIDI keyboard")
    recorder.wait_for_silence()
    keyboard.send(on(60))
    assert level(recorder.take(0.3)) < -80
    page.get_by_role("switch", name="Test Keys:out").click()
    window.choose("Sound card", "other (JACK)")
    said(command, "gcnsynth: ready", 2)
    Pianist(keyboard, other).hears(level, loud, velocity=60)
    assert level(recorder.take(0.1)) < -80
    window.choose("Buffer, in frames", "2048")
    said(command, "gcnsynth: ready", 3)
    Pianist(keyboard, other).hears(level, loud, velocity=60)
    expect(page.get_by_text(re.compile(r"latency (6[5-9]|[7-9]\d|1\d\d)\.\d ms"))).to_be_visible()

    server.close_clients()
    server.process.terminate()
    expect(page.get_by_role("alert")).to_contain_text("No sound")
    page.close()
    assert command.interrupt() == 130


def test_a_piece_is_practised_and_only_the_playing_becomes_a_take(
    gui, visit, keyboard, recorder, tmp_path
):
    """The left hand repeats G4 all through. The right hand has A4, and B4 in the second half."""
    events = []
    for beat in range(120):
        key = 69 if beat < 60 else 71
        events += [(beat / 2, on(key)), (beat / 2 + 0.2, off(key))]
        events += [(beat / 2, on(67, 50, channel=1)), (beat / 2 + 0.2, off(67, channel=1))]
    _, url = gui(*RIG)
    window = visit(url)
    page = window.page

    def heard(wanted):
        until(lambda: level(a := recorder.take(0.6)) > -70 and abs(hertz(a) - wanted) < 3, wanted)

    def beat_s():
        frames = np.abs(recorder.take(2.2)).max(axis=1).reshape(-1, 480).max(axis=1)
        loud = np.flatnonzero(frames > 0.5 * frames.max())
        starts = loud[1:][np.diff(loud) > 15]
        return np.median(np.diff(starts)) / 100 if len(starts) > 1 else 0

    window.tab("Practice")
    window.open("Open a MIDI file", write_midi(tmp_path / "study.mid", events, "A study"))
    window.button("Play").click()
    heard(440)
    timeline = page.get_by_label("Timeline")
    page.mouse.click(*window.point(timeline, 0.6))
    heard(494)
    window.drag(timeline, 24, 0, across=0.48)  # the last second before B4
    heard(440)
    until(lambda: abs(beat_s() - 0.5) < 0.06, "the tempo")
    assert hertz(recorder.take(0.6)) == pytest.approx(440, abs=2)
    window.button("End loop").click()
    heard(494)
    window.button("To the start").click()
    window.button("Right hand").click()
    heard(392)
    page.mouse.click(*window.point(page.get_by_role("slider", name="Speed"), 0.2))
    expect(page.get_by_text("Speed 50%")).to_be_visible()
    until(lambda: abs(beat_s() - 1) < 0.06, "half the tempo")
    assert page.get_by_label("Piano roll").evaluate(
        "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(v => v > 200)"
    )
    assert journal.takes() == []
    first = len(recorder.cycles)
    keyboard.play([(0, on(70, 110)), (RATE // 2, off(70))])
    assert hertz(attack(recorder.audio(first), 0.5)) == pytest.approx(466, abs=2)
    window.button("Pause").click()
    recorder.wait_for_silence()

    window.tab("Takes")
    expect(page.get_by_role("listitem")).to_contain_text("1 note")
    first = len(recorder.cycles)
    window.button("Play").click()
    recorder.wait_for_sound()
    recorder.take(0.3)
    assert hertz(attack(recorder.audio(first))) == pytest.approx(466, abs=2)
    window.button("Save as audio").click()
    name, path = window.download(page.get_by_text("FLAC").click)
    (take,) = journal.takes()
    assert name == f"{take.stem}.flac"
    assert hertz(soundfile.read(path)[0][:RATE]) == pytest.approx(466, abs=2)
    window.button("Delete the take").click()
    window.button("Delete").click()
    expect(page.get_by_text("Nothing has been played yet")).to_be_visible()
    assert journal.takes() == []


def test_shift_within_a_drag_goes_on_from_there_and_keys_undo_it(silent_gui, visit):
    window = visit(silent_gui("--no-browser")[1])
    page, lid = window.page, window.knob("Lid")
    x, y = window.point(lid)
    page.mouse.down()
    page.mouse.move(x, y - 40)
    page.keyboard.down("Shift")
    page.mouse.move(x, y - 60)
    page.mouse.up()
    page.keyboard.up("Shift")
    expect(lid).to_have_attribute("aria-valuetext", "60°")  # 38, and 20, and a fifth of 10

    window.choose("Preset", "upright")
    expect(lid).not_to_have_attribute("aria-valuetext", "60°")
    page.keyboard.press("Control+z")
    expect(lid).to_have_attribute("aria-valuetext", "60°")
    page.keyboard.press("Control+Shift+z")
    expect(page.locator(".top .q-select")).to_contain_text("upright")
