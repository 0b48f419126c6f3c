"""Serves the page, and keeps the desk going meanwhile."""

import asyncio
import ipaddress
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Callable
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from nicegui import ui

from gcnsynth.gui.guard import Guard
from gcnsynth.gui.page import Page
from gcnsynth.live.desk.desk import Desk
from gcnsynth.system.process import on_termination

_STEP_S = 0.01
_RECONNECT_S = 10.0  # after which a page that has lost its socket is loaded anew


def serve(
    desk: Desk, listener: socket.socket, host: str, say: Callable[[str], None], *, browser: bool
) -> None:
    """Run until a signal comes. `host` is the name by which `listener` was bound."""
    app = FastAPI(openapi_url=None)
    guard = Guard(app, host)
    config = uvicorn.Config(
        guard, log_level="error", proxy_headers=False, timeout_graceful_shutdown=2
    )
    server = uvicorn.Server(config)
    address, port = listener.getsockname()[:2]
    if ipaddress.ip_address(address).is_unspecified:
        address = "localhost"
        say("on another device, put this machine's IP address in place of localhost")
    site = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"

    async def run() -> None:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            while not serving.done():
                desk.step()
                await asyncio.sleep(_STEP_S)
        finally:
            server.should_exit = True
            await serving

    with (
        tempfile.TemporaryDirectory(prefix="gcnsynth-") as scratch,
        on_termination(lambda _: setattr(server, "should_exit", True), ctrl_c=True),
    ):

        @ui.page("/", response_timeout=_RECONNECT_S)
        def page() -> None:
            Page(desk, Path(scratch))

        ui.run_with(
            app,
            mount_path=guard.path,
            title="gcnsynth",
            favicon="🎹",
            dark=True,
            tailwind=False,
            binding_refresh_interval=None,
            reconnect_timeout=_RECONNECT_S,
            gzip_middleware_factory=None,
            show_welcome_message=False,
        )
        say(f"the window is at {site}{guard.path}/ until you press Ctrl-C")
        if browser:  # Some browsers do not return until they are closed.
            url = site + guard.ticket()
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        asyncio.run(run())
