"""The window with no sound card: whom it answers, and what it does with the user's files."""

import asyncio
import http.client
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import AsyncMock
from urllib.parse import urlsplit

import numpy as np
import soundfile
from gui.driver import said
from live.music import off, on, write_midi
from playwright.sync_api import expect
from starlette.responses import FileResponse, PlainTextResponse
from waiting import until

import gcnsynth
from gcnsynth.cli.main import main
from gcnsynth.gui.guard import Guard
from gcnsynth.preset.schema import RULES, SECTIONS

MARKUP = "<img src=x onerror=alert(1)> {{ 6 * 7 }} ${x}` &amp;"
SOCKET = "_nicegui_ws/socket.io/?EIO=4&transport=websocket"
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}
BROWSER = "import pathlib, webbrowser; webbrowser.open = pathlib.Path('opened').write_text"


def test_it_answers_only_on_loopback_with_the_token_and_to_its_own_pages(silent_gui, tmp_path):
    command, url = silent_gui(prelude=BROWSER)
    site = urlsplit(url)
    assert site.hostname == "127.0.0.1"

    def ask(path, headers=(), method="GET"):
        with closing(http.client.HTTPConnection(site.hostname, site.port, timeout=90)) as link:
            link.request(method, path, headers=dict(headers))
            return link.getresponse()

    page = ask(site.path)
    assert page.status == 200
    assert "frame-ancestors 'none'" in page.getheader("content-security-policy")
    assert page.getheader("set-cookie") is None
    own = {"Origin": f"http://{site.netloc}"}
    assert ask(site.path + SOCKET, UPGRADE | own).status == 101
    assert ask(site.path, {"Host": f"localhost:{site.port}"}).status == 200
    for path in "/", "/docs", "/favicon.ico", site.path[:-2] + "/", site.path[:-1] + "x/":
        assert ask(path).status == 403
    assert ask(f"/{SOCKET}", UPGRADE | own).status == 403
    for foreign in (
        {"Origin": "http://other.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": f"other.invalid:{site.port}"},
        {"Host": "other.invalid", "Origin": "http://other.invalid"},
        {"Host": "["},
    ):
        assert ask(site.path, foreign).status in (400, 403)
        assert ask(site.path + SOCKET, UPGRADE | foreign).status in (400, 403)
    assert ask(site.path, {"Content-Length": str(1 << 30)}, "POST").status == 413

    opened = until(lambda: (tmp_path / "opened").exists() and (tmp_path / "opened").read_text())
    assert site.path not in opened
    assert ask(urlsplit(opened).path).getheader("location") == site.path
    assert ask(urlsplit(opened).path).status == 403
    assert command.interrupt() == 130
    assert [path.name for path in tmp_path.iterdir()] == ["opened"]


def test_it_renders_keeps_names_as_text_and_replaces_nothing_unasked(
    silent_gui, visit, tmp_path, data_folder
):
    command, url = silent_gui("--no-browser")
    window = visit(url)
    page = window.page
    expect(page.get_by_role("alert")).to_contain_text("there is no sound device")

    (own := tmp_path / f"{MARKUP}.toml").write_text('extends = "felt"\nroom.decay_s = 0.3')
    window.open("Open", own)
    expect(page.locator(".top .q-select")).to_contain_text(MARKUP)
    window.tab("Practice")
    window.open("Open a MIDI file", own)
    expect(page.locator(".q-notification")).to_contain_text(MARKUP)
    tune = write_midi(tmp_path / "tune.mid", [(0, on(84)), (0.3, off(84))], MARKUP)
    window.open("Open a MIDI file", tune)
    expect(page.locator(".title")).to_have_text(MARKUP)
    page.reload()
    expect(page.locator(".title")).to_have_text(MARKUP)
    assert page.locator("img").count() == 0

    window.button("Save as audio").click()
    name, path = window.download(page.get_by_text("WAV").click)
    assert name == "tune.wav"
    wanted = gcnsynth.render(tune, preset=own, backend="cpu")
    np.testing.assert_allclose(soundfile.read(path)[0], wanted, atol=1e-5)

    (folder := data_folder / "presets").mkdir()
    (earlier := folder / "mine.toml").write_text("seed = 5")
    window.button("Save").click()
    page.get_by_label("Name").fill("../mine")
    window.button("Save preset").click()
    expect(page.get_by_text("a name has 1 to 60 characters")).to_be_visible()
    page.get_by_label("Name").fill("mine")
    window.button("Save preset").click()
    expect(page.get_by_text("mine exists")).to_be_visible()
    assert earlier.read_text() == "seed = 5"
    window.button("Replace").click()
    said(command, "mine.toml")
    assert gcnsynth.preset.load(earlier) == gcnsynth.preset.load(own)
    window.button("Save").click()
    name, path = window.download(window.button("Download").click)
    assert (name, path.read_bytes()) == ("mine.toml", earlier.read_bytes())
    page.close()
    assert command.interrupt() == 130


def test_every_setting_has_a_control(silent_gui, visit, tmp_path):
    window = visit(silent_gui("--no-browser")[1])
    page = window.page
    window.tab("All settings")
    for section in [name for name in reversed(SECTIONS) if name != "mics"]:
        window.button(section.capitalize()).click()
        keys = [k for k, rule in RULES.items() if k.startswith(f"{section}.") and not rule.choices]
        controls = page.locator(f'.knob[title^="{section}."], .curve:has-text("{section}.")')
        expect(controls).to_have_count(len(keys))
    (scale := tmp_path / "mine.scl").write_text("fifths\n2\nthree\n2/1\n")
    window.open("Open a Scala scale", scale)
    expect(page.locator(".q-notification")).to_contain_text("mine.scl")
    scale.write_text("fifths\n2\n3/2\n2/1\n")
    window.open("Open a Scala scale", scale)
    window.button("Another piano of this make").click()
    expect(page.get_by_text("Seed 0", exact=True)).to_have_count(0)
    window.tab("Sound")
    expect(page.get_by_text("a Scala scale", exact=True)).to_be_visible()
    for name, count in ("Add a", 3), ("Remove the", 2):
        window.button(f"{name} microphone").click()
        expect(page.locator(".mic")).to_have_count(count)


def test_on_every_network_only_the_address_that_was_reached_is_a_host_name():
    guard = Guard(PlainTextResponse("in"), "0.0.0.0")

    def status(host):
        headers, send = [(b"host", host.encode())], AsyncMock()
        scope = {"type": "http", "path": f"{guard.path}/", "headers": headers}
        with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop
            pool.submit(
                asyncio.run, guard(scope | {"server": ("192.0.2.7", 80)}, None, send)
            ).result()
        return send.call_args_list[0].args[0]["status"]

    assert [status(host) for host in ("192.0.2.7", "192.0.2.8", "a.invalid")] == [200, 403, 403]


def test_a_port_in_use_and_a_missing_library_are_named(capsys, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["gui", "--port", str(taken.getsockname()[1])]) == 1
    assert "cannot listen on 127.0.0.1" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "nicegui", None)
    assert main(["gui"]) == 1
    assert ".[gui]" in capsys.readouterr().err


def test_no_other_command_imports_the_window_or_its_state():
    code = (
        "import sys, gcnsynth.cli.render, gcnsynth.cli.play, gcnsynth.cli.live\n"
        "print([m for m in sys.modules if m.startswith(('nicegui', 'gcnsynth.gui', "
        "'gcnsynth.live.desk', 'gcnsynth.live.practice'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_saved_audio_is_removed_later_and_a_download_under_way_goes_on(tmp_path, monkeypatch):
    from gcnsynth.gui.panels import saving

    monkeypatch.setattr(saving, "_KEPT_S", 0)
    data, received = bytes(range(256)) * 4096, []

    async def send(message):
        if body := message.get("body"):
            received.append(body)
            await asyncio.sleep(0)

    async def download():
        with saving.download_folder(tmp_path) as folder:
            (path := folder / "audio.wav").write_bytes(data)
            scope = {"type": "http", "method": "GET", "headers": []}
            sending = asyncio.create_task(FileResponse(path)(scope, asyncio.Event().wait, send))
            while not (received or sending.done()):
                await asyncio.sleep(0)
        assert path.exists() and len(received[0]) < len(data)
        await sending
        await asyncio.sleep(0.01)  # for the next try, on Windows

    with ThreadPoolExecutor() as pool:  # Playwright has a loop in this thread.
        pool.submit(asyncio.run, download()).result()
    assert b"".join(received) == data
    assert list(tmp_path.iterdir()) == []
