"""`gcnsynth gui`: the piano in a browser window."""

import argparse
import importlib.util
import socket
from dataclasses import replace
from pathlib import Path

from gcnsynth import midi, preset
from gcnsynth.backends.choice import BACKENDS
from gcnsynth.cli import options
from gcnsynth.cli.devices import add_audio_options, audio_request
from gcnsynth.cli.live import add_keyboard_options, midi_request
from gcnsynth.cli.messages import say
from gcnsynth.engine.options import Sound
from gcnsynth.errors import GcnsynthError, OptionError
from gcnsynth.live.desk import state as stored_state
from gcnsynth.live.desk.desk import Desk
from gcnsynth.preset.editing import Sheet
from gcnsynth.system import advice


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.epilog = "Whatever no option names is as you left it."
    add = parser.add_argument_group("window").add_argument
    add("--no-browser", action="store_true", help="only print the address")
    add("--host", default="127.0.0.1", metavar="ADDRESS", help="default: this machine alone")
    add("--port", type=int, default=0, metavar="N", help="default: any that is free")
    add_keyboard_options(parser)
    add_audio_options(parser)
    options.add_preset_options(parser)
    parser.add_argument("--backend", choices=BACKENDS, default="auto", help="default: the fastest")
    parser.set_defaults(preset=None)


def run(args: argparse.Namespace) -> int:
    """Serve the window until a signal comes."""
    if not importlib.util.find_spec("nicegui"):
        raise GcnsynthError(f"the window needs NiceGUI: {advice.extra('gui')}")
    state, requests = _state(args), (audio_request(args), midi_request(args))
    sheet, journal = _sheet(args, state.sheet), not args.no_journal
    with (
        _listener(args.host, args.port) as listener,
        Desk(state, requests, say, sheet=sheet, backend=args.backend, journal=journal) as desk,
    ):
        # Its processes are forked before there are threads, and start while the rest is imported.
        desk.connection.wait_for_session()
        desk.step()
        from gcnsynth.gui.server import serve

        serve(desk, listener, args.host, say, browser=not args.no_browser)
    raise KeyboardInterrupt  # the server has taken the signal


def _state(args: argparse.Namespace) -> stored_state.State:
    state = stored_state.load()
    named = {"card": args.audio, "buffer": args.buffer, "midi_api": args.midi_api}
    state.devices = replace(state.devices, **{key: each for key, each in named.items() if each})
    return state


def _sheet(args: argparse.Namespace, sheet: Sheet) -> Sheet:
    """The stored sound, as the options change it."""
    if args.preset:
        sheet = Sheet(midi.plain_text(Path(args.preset).stem), *[preset.load(args.preset)] * 2)
    settings = options.settings(args)
    sound = Sound(preset=sheet.preset, settings=settings, seed=args.seed, mics=args.mics)
    return sheet._replace(preset=sound.instrument)


def _listener(host: str, port: int) -> socket.socket:
    if not host:
        raise OptionError("--host needs an address; 0.0.0.0 means every network")
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise OptionError(f"cannot listen on {host}, port {port}: {error}") from error
