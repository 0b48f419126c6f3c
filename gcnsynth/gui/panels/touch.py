"""Each velocity as it is played, and the calibration of a keyboard."""

from nicegui import ui

from gcnsynth.gui.parts import Velocities
from gcnsynth.gui.view import View, box, card, hint, main_button
from gcnsynth.live.calibration import LEAST_NOTES, STEPS, TARGETS, Calibrator
from gcnsynth.live.desk.desk import Desk

_ASKED = {
    "soft": "Play softly, as you would a pianissimo.",
    "middle": "Play at an easy middle strength.",
    "loud": "Play loudly, as you would a fortissimo.",
    "pedal": "Press the sustain pedal right down, and let it go.",
}


def build(view: View) -> None:
    """Draw it."""
    desk = view.desk
    with box("halves"):
        with card("Velocities"):
            plot = Velocities(marks=TARGETS)
            view.props(plot, lambda: {"strikes": [list(each) for each in desk.strikes]})
            view.watch(
                plot,
                lambda: desk.calibration,
                lambda c: plot.props.update(curve=c.velocity_table()),
            )
        with card("Calibration"):
            view.rebuilt(
                box("steps"),
                lambda: desk.calibrator.step if desk.calibrator else "",
                lambda step: _step(view, step) if step else _at_rest(view),
            )


def _at_rest(view: View) -> None:
    desk = view.desk
    view.label(lambda: desk.keyboard or "Play a note on your keyboard", "title")
    view.label(lambda: _summary(desk))
    hint(
        "Keyboards differ in what they send for the same playing. Calibration asks for soft, "
        "middle and loud notes and for the pedal. It is kept for that keyboard, whatever the "
        "preset, and gcnsynth live uses it too."
    )
    with box("bar"):
        main_button("Calibrate", lambda: setattr(desk, "calibrator", Calibrator()))
        view.button(
            "Forget",
            lambda: desk.calibrate(None),
            enabled=lambda: desk.keyboard in desk.connection.midi.calibrations,
        )


def _summary(desk: Desk) -> str:
    if desk.keyboard not in desk.connection.midi.calibrations:
        return "Not calibrated" if desk.keyboard else ""
    found = desk.calibration
    parts = [f"{name} {sent}" for name, sent in zip(TARGETS, found.velocities, strict=True)]
    pedal = "; pedal from {} to {}".format(*found.pedal) if found.pedal else ""
    return f"Calibrated: {', '.join(parts)}{pedal}"


def _step(view: View, step: str) -> None:
    desk, calibrator = view.desk, view.desk.calibrator
    assert calibrator

    def progress() -> str:
        heard = calibrator.heard
        if step in TARGETS:
            return f"Notes heard: {len(heard)}, of {LEAST_NOTES} or more"
        return f"The pedal is at {heard[-1]}" if heard else "Without a pedal, just finish"

    hint(f"Step {STEPS.index(step) + 1} of {len(STEPS)}")
    ui.label(_ASKED[step]).classes("title")
    view.label(progress)
    with box("bar"):
        view.button(
            "Next" if step in TARGETS else "Finish",
            desk.advance_calibration,
            enabled=lambda: step not in TARGETS or len(calibrator.heard) >= LEAST_NOTES,
        ).props("outline", remove="flat")
        view.button("Cancel", lambda: setattr(desk, "calibrator", None))
