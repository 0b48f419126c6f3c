"""A browser for each file, and for each test a command and perhaps a JACK server of its own."""

import pytest
from gui import driver
from live.conftest import keyboard, recorder, run, server, stack  # noqa: F401
from live.rig import Command, environment


@pytest.fixture(scope="module")
def browser():
    if reason := driver.missing():
        pytest.skip(reason)
    with driver.chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, stack):  # noqa: F811
    """Opens a page, which must end without a fault."""
    windows = []

    def open_page(url, **options):
        windows.append(driver.Window(browser, url, **options))
        stack.callback(windows[-1].page.context.close)
        return windows[-1]

    yield open_page
    assert [fault for window in windows for fault in window.faults] == []


@pytest.fixture
def gui(run, recorder):  # noqa: F811
    """Starts `gui` on the rig, and returns it with its address once the piano is ready."""

    def start(*words):
        command = run("gui", "--no-browser", "--backend", "cpu", *words)
        url = driver.address(command)
        driver.said(command, "gcnsynth: ready")
        return command, url

    return start


@pytest.fixture
def silent_gui(stack, tmp_path):  # noqa: F811
    """The same with no sound card, whatever this machine has."""

    def start(*words, prelude=""):
        prelude += "\nimport sys; sys.modules['sounddevice'] = None"
        words = "gui", "--backend", "cpu", *words
        command = Command(environment("absent"), *words, prelude=prelude, cwd=tmp_path)
        return stack.enter_context(command), driver.address(command)

    return start
