"""Each test gets a JACK server of its own."""

import contextlib

import pytest
from live.rig import Command, Keyboard, Recorder, Server, missing


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def server(request, stack):
    if reason := missing():
        pytest.skip(reason)
    return stack.enter_context(Server(**getattr(request, "param", {})))


@pytest.fixture
def recorder(server):
    return Recorder(server)


@pytest.fixture
def keyboard(server):
    return Keyboard(server)


@pytest.fixture
def run(server, stack, tmp_path):
    """Starts a command in the test's folder."""

    def start(*words, **options):
        return stack.enter_context(Command(server.env, *words, cwd=tmp_path, **options))

    return start


@pytest.fixture
def live(run, recorder):
    """Starts `live` on the rig, and waits until it is ready."""

    def start(*words, **options):
        rig = "--audio", "recorder", "--midi-api", "jack", "--backend", "cpu", "--dry"
        command = run("live", *rig, *words, **options)
        command.expect("gcnsynth: ready")
        return command

    return start
