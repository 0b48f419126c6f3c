"""The one signal handler."""

import signal

import pytest
from systems import not_on_windows

from gcnsynth.system.process import on_termination, signals_deferred, unwinding_on_termination


def test_signals_reach_the_handler_only_meanwhile():
    numbers, heard = [signal.SIGTERM, signal.SIGINT], []
    before = list(map(signal.getsignal, numbers))
    with on_termination(heard.append, ctrl_c=True):
        for number in numbers:
            signal.raise_signal(number)
    assert heard == numbers
    assert list(map(signal.getsignal, numbers)) == before


@not_on_windows("SIGHUP")
def test_termination_unwinds_but_nohup_is_respected():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with pytest.raises(SystemExit, match="143"), unwinding_on_termination():
            signal.raise_signal(signal.SIGHUP)
            signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGHUP, before)


def test_a_deferred_signal_arrives_after_the_block():
    heard = []
    with on_termination(heard.append):
        with signals_deferred():
            signal.raise_signal(signal.SIGTERM)
            assert not heard
        assert heard == [signal.SIGTERM]
