"""`gcnsynth play`: MIDI files through the sound card."""

import argparse
from collections.abc import Callable

from gcnsynth.cli import options, shell
from gcnsynth.cli.devices import NO_SOUND_DEVICE, add_audio_options, audio_request
from gcnsynth.cli.messages import say, say_limited
from gcnsynth.engine.options import Sound
from gcnsynth.errors import MidiError, OptionError
from gcnsynth.live.audio import NoSoundDeviceError
from gcnsynth.live.playback.player import Player
from gcnsynth.terminal.keys import LEFT, RIGHT, controls
from gcnsynth.terminal.view import showing

_HINT = "space pause   left/right seek   n/p next/previous   q quit"
_SEEK_S = {LEFT: -5.0, RIGHT: 5.0}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.epilog = f"Keys: {_HINT}. With no sound device the exit status is {NO_SOUND_DEVICE}."
    parser.add_argument(
        "files", nargs="+", action=shell.Files, metavar="FILE.mid", help="- is standard input"
    )
    add_audio_options(parser)
    options.add_file_options(parser)
    options.add_sound_options(parser)


def run(args: argparse.Namespace) -> int:
    """Play the files in turn. One that cannot be read is passed over, and makes the status 1."""
    span, sound = options.span(args), Sound(**options.sound_options(args))
    files, index, status = list(args.files), 0, 0
    with Player(sound, audio_request(args), say) as player:
        try:
            with controls() as keys, showing(player.status, _HINT, say) as draw:
                while index < len(files):
                    try:
                        performance = options.read_performance(files[index], args)
                        span.end(performance)
                    except (MidiError, OptionError) as error:
                        say(str(error))
                        del files[index]
                        status = 1
                        continue
                    player.load(performance, span)
                    if (move := _play(player, keys, draw)) is None:
                        break
                    index = max(0, index + move)
        except NoSoundDeviceError as error:
            say(str(error))
            name = shell.quoted(files[index])
            say(f"to write a file instead: gcnsynth render {name} -o piano.wav")
            return NO_SOUND_DEVICE
        finally:
            say_limited(player.status.meters.limited_db)
    return status


def _play(player: Player, keys: Callable[[], list[str]], draw: Callable[[], None]) -> int | None:
    """Play what is loaded. Returns how many files to move on by, or None to quit."""
    while not player.finished:
        player.step()
        draw()
        for key in keys():
            if key == " ":
                player.toggle_pause()
            elif key in _SEEK_S:
                player.seek((player.status.position_s or 0) + _SEEK_S[key])
            elif key in ("n", "p"):
                return 1 if key == "n" else -1
            elif key == "q":
                return None
    return 1
