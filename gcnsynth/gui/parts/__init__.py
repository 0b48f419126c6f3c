"""The drawn parts of the page. Each is a Vue component in a plain JavaScript file of its name."""

from typing import Any

from nicegui import ui


class Part(ui.element, dependencies=["shared.js"]):
    """Its keyword arguments are the component's props."""

    def __init__(self, **props: Any) -> None:
        super().__init__()
        self.props.update(props)


class Knob(Part, component="knob.js"):
    """A knob."""


class Keybed(Part, component="keybed.js"):
    """The keys, the pedals and the meters."""


class Stage(Part, component="stage.js"):
    """The piano from above."""


class CurvePlot(Part, component="curve.js"):
    """A curve with points to drag."""


class Roll(Part, component="roll.js"):
    """A piano roll."""


class Velocities(Part, component="velocities.js"):
    """A keyboard's curve, and the latest strikes."""
