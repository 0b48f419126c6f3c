"""What commands say on standard error."""

import sys

from gcnsynth.midi import plain_text


def say(text: str) -> None:
    """Print one line. Names and titles in it cannot control the terminal."""
    print(f"gcnsynth: {plain_text(text)}", file=sys.stderr, flush=True)


def say_limited(reduction_db: float) -> None:
    """Tell the user if the limiter has acted."""
    if reduction_db > 0:
        say(f"the limiter turned peaks down by up to {reduction_db:.1f} dB; --gain can avoid that")
