"""`gcnsynth gui` in a process of its own, and Chromium to work its page."""

import contextlib
import re
import shutil

from waiting import TIMEOUT_S, until

LAPTOP = {"width": 1366, "height": 768}
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


def missing():
    """Why this machine cannot run the browser, or None."""
    return None if shutil.which("chromium") else "needs chromium (Debian: chromium)"


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=TIMEOUT_S * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)
        with contextlib.closing(browser):
            yield browser


def address(command):
    """Wait until the command has said where its window is."""
    command.expect("until you press Ctrl-C")
    return re.search(r"the window is at (\S+)", command.said)[1]


def said(command, text, times=1):
    """Wait until the command has said this so often."""
    until(lambda: command.said.count(text) >= times, lambda: f"{text!r} in:\n{command.said}")


class Window:
    """One page. `faults` has the errors of its scripts, and its requests to anywhere else."""

    def __init__(self, browser, url, viewport=LAPTOP, **options):
        self.page = page = browser.new_page(viewport=viewport, reduced_motion="reduce", **options)
        self.faults = faults = []
        page.set_default_timeout(TIMEOUT_S * 1000)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        own = url, "data:", "blob:"
        page.on("request", lambda each: each.url.startswith(own) or faults.append(each.url))
        page.goto(url)
        page.wait_for_function("window.did_handshake")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def knob(self, name):
        return self.page.get_by_role("slider", name=name, exact=True)

    def key(self, number):
        return self.page.locator(f'[data-key="{number}"]')

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def choose(self, label, option):
        self.page.locator(".q-select", has=self.page.get_by_label(label, exact=True)).click()
        self.page.get_by_role("option", name=option, exact=True).click()
        self.page.get_by_role("listbox").wait_for(state="detached")

    def open(self, button, path):
        with self.page.expect_file_chooser() as chooser:
            self.button(button).click()
        chooser.value.set_files(path)

    def download(self, act):
        """The name and the path of the file that `act` makes the browser save."""
        with self.page.expect_download() as download:
            act()
        return download.value.suggested_filename, download.value.path()

    def point(self, part, across=0.5, down=0.5):
        """Move the mouse to a place within a part, and return that place."""
        part.hover()
        box = part.bounding_box()
        place = box["x"] + across * box["width"], box["y"] + down * box["height"]
        self.page.mouse.move(*place)
        return place

    def drag(self, part, right, down, *, across=0.5):
        """By so many pixels."""
        x, y = self.point(part, across)
        self.page.mouse.down()
        self.page.mouse.move(x + right, y + down, steps=3)
        self.page.mouse.up()
