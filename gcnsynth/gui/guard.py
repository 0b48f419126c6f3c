"""Lets through only the requests of the user who launched the window.

The token is the first part of every path. A cookie would not do, as browsers send it to every
port of a host, and so to any other program that listens on this machine.
"""

import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from gcnsynth.midi import MAX_BYTES

_MOST_BYTES = MAX_BYTES + 2**16  # a MIDI file in a form
_HEADERS = {
    # Vue compiles templates as the page loads, which needs the two `unsafe` sources.
    "content-security-policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; "
    "frame-ancestors 'none'",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class Guard:
    """Wraps an app that is mounted at `path`. `host` is the name that it was told to listen on."""

    def __init__(self, app: ASGIApp, host: str) -> None:
        self._app, self._host = app, host.lower()
        self.path = f"/{secrets.token_urlsafe(18)}"
        self._ticket: str | None = None

    def ticket(self) -> str:
        """A path that leads in once. Other users can read the command line that opens a browser."""
        self._ticket = f"/{secrets.token_urlsafe(18)}"
        return self._ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._app if scope["type"] == "lifespan" else self._answerer(scope)
        await app(scope, receive, send_with_headers)

    def _answerer(self, scope: Scope) -> ASGIApp:
        headers, path = Headers(scope=scope), scope["path"]
        if self._is_ours(headers, scope["server"][0]):
            if _same(path[: len(self.path) + 1], f"{self.path}/"):
                chunked = "transfer-encoding" in headers
                if chunked or int(headers.get("content-length", 0)) > _MOST_BYTES:
                    return PlainTextResponse("That is too large.", 413)
                return self._app
            if scope["type"] == "http" and self._ticket and _same(path, self._ticket):
                self._ticket = None
                return RedirectResponse(f"{self.path}/")
        if scope["type"] == "websocket":
            return WebSocketClose()
        return PlainTextResponse("Open the address that gcnsynth gui has printed.", 403)

    def _is_ours(self, headers: Headers, address: str) -> bool:
        """Another host name may be a site's own that points here, and another origin is a site."""
        own = f"http://{headers.get('host', '')}"
        try:
            name = urlsplit(own).hostname
        except ValueError:
            return False
        return name in (address, self._host, "localhost") and headers.get("origin", own) == own


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
