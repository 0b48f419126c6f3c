"""Waiting for another thread or process."""

import time

TIMEOUT_S = 90


def until(condition, what="the condition"):
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up on {what() if callable(what) else what}"
        time.sleep(0.01)
    return value
