"""`gcnsynth live`: play from a MIDI keyboard."""

import argparse
from collections.abc import Callable
from pathlib import Path

from gcnsynth import preset
from gcnsynth.cli import options
from gcnsynth.cli.devices import NO_SOUND_DEVICE, add_audio_options, audio_request
from gcnsynth.cli.messages import say, say_limited
from gcnsynth.engine.options import MOST_GAIN_DB
from gcnsynth.errors import OutputError
from gcnsynth.live import calibration
from gcnsynth.live.audio import NoSoundDeviceError
from gcnsynth.live.keyboard.journal import Journal
from gcnsynth.live.keyboard.midi_process import VIRTUAL_PORT, MidiRequest
from gcnsynth.live.keyboard.session import Session
from gcnsynth.live.keyboard.takes import open_takes
from gcnsynth.live.ports import SYSTEMS
from gcnsynth.terminal.keys import DOWN, LEFT, RIGHT, UP, controls
from gcnsynth.terminal.view import showing

_HINT = "1-9 or left/right preset, +/- or up/down volume, r record, q quit"
_PROGRAM_STEPS = {LEFT: -1, RIGHT: 1}
_VOLUME_STEPS_DB = {"-": -1, DOWN: -1, "+": 1, "=": 1, UP: 1}
_TAKE = Path("take.wav"), Path("take.mid")  # what `r` records, unless options name the files


def add_keyboard_options(parser: argparse.ArgumentParser) -> Callable[..., object]:
    """Which keyboards, and whether their playing is kept. Returns what adds to that group."""
    add = parser.add_argument_group("keyboard").add_argument
    add("--midi", metavar="NAME", help="part of a name from `gcnsynth devices` (default: all)")
    add("--virtual", action="store_true", help=f"open a port named {VIRTUAL_PORT}, for a DAW")
    add("--midi-api", type=str.lower, choices=SYSTEMS, help="default: the first with a keyboard")
    add("--invert-sustain", action="store_true", help="for a pedal that works the wrong way round")
    add("--no-journal", action="store_true", help="do not keep what is played")
    return add


def midi_request(args: argparse.Namespace) -> MidiRequest:
    """What the keyboard options ask for, with the calibrations that the user has made."""
    return MidiRequest(
        args.midi, args.midi_api, args.virtual, args.invert_sustain, calibration.load()
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    add_keyboard_options(parser)(
        "--program",
        action="append",
        metavar="NAME|FILE",
        help="the preset for program 2, then 3 and so on (default: the built-in ones)",
    )
    add_audio_options(parser)
    add = parser.add_argument_group("recording (no file is ever replaced)").add_argument
    add("--record", type=Path, metavar="FILE.wav", help="save the sound")
    add("--record-midi", type=Path, metavar="FILE.mid", help="save the keys and pedals")
    options.add_sound_options(parser)


def run(args: argparse.Namespace) -> int:
    """Play until told to stop."""
    sound = options.sound_options(args)
    for name in args.program or ():
        preset.load(name, sound["settings"])  # report a mistake now, not in mid-performance
    others = args.program or [name for name in preset.names() if name != args.preset]
    presets, requests = [args.preset, *others], (audio_request(args), midi_request(args))
    journal = None if args.no_journal else Journal(others, say)
    with (
        controls() as keys,
        Session(
            sound,
            presets,
            requests,
            open_takes(args.record, args.record_midi, others),
            say,
            journal,
        ) as session,
    ):
        try:
            with showing(session.status, _HINT, say) as draw:
                while "q" not in (pressed := keys()):
                    for key in pressed:
                        _obey(key, session, args)
                    session.step()
                    draw()
        except NoSoundDeviceError as error:
            say(str(error))
            return NO_SOUND_DEVICE
        finally:
            say_limited(session.status.meters.limited_db)
    return 0 if session.complete else 1


def _obey(key: str, session: Session, args: argparse.Namespace) -> None:
    if key in _PROGRAM_STEPS:
        session.change_program((session.program + _PROGRAM_STEPS[key]) % len(session.presets))
    elif "1" <= key <= "9":
        session.change_program(int(key) - 1)
    elif key in _VOLUME_STEPS_DB:
        gain = session.sound.gain + _VOLUME_STEPS_DB[key]
        session.set(gain=min(max(gain, -MOST_GAIN_DB), MOST_GAIN_DB))
    elif key == "r" and session.recording:
        session.stop_recording()
    elif key == "r":
        named = args.record, args.record_midi
        audio, midi = named if any(named) else _TAKE
        try:
            session.record(open_takes(audio, midi, session.presets[1:]))
        except OutputError as error:
            say(f"cannot record: {error}")
