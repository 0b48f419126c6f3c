"""A batch on a real Dask scheduler and workers, on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from pieces import BLIP, ENDLESS, manifest, names_in, note, piece, read, writing_in
from playing import error_db
from systems import CTRL_C, KILL, send
from waiting import until

from gcnsynth.batch import cluster as on_cluster

OUT = Path("out")
LONG = piece(*(note(40 + n % 40, n, n + 1) for n in range(100)))


@pytest.fixture
def cluster():
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs=quiet,
        silence_logs=50,
    ) as started:
        yield started


def test_a_batch_survives_the_death_of_a_worker(cluster, spawn, command):
    Path("in").mkdir()
    for name, data in {"long": LONG, "a": BLIP, "b": BLIP, "bad": b"junk"}.items():
        Path(f"in/{name}.mid").write_bytes(data)
    Path("p.toml").write_text("gain_db = 0")
    words = "in", "--labels", "--preset", "p.toml"
    with Client(cluster, set_as_default=False) as client:
        pids = client.run(os.getpid)
        process = spawn(*words, "-o", "out/", "--cluster", cluster.scheduler_address)
        until(lambda: writing_in(OUT))
        (busy,) = (
            w for w, keys in client.processing().items() if any(k[-2:] == "-0" for k in keys)
        )
        os.kill(pids[busy], KILL)
        assert not (OUT / "long.wav").exists()
        _, said = process.communicate(timeout=120)
    assert process.returncode == 1
    assert (
        len(said.splitlines()) == 3
        and bytes(Path("in/bad.mid: ")) in said
        and b"3 rendered" in said
    )

    command(*words, "-o", "local/", status=1)
    assert manifest(OUT) == manifest(Path("local"))
    assert names_in(OUT) == names_in(Path("local"))
    for name in names_in(OUT):
        assert (OUT / name).read_bytes() == Path("local", name).read_bytes()


def test_workers_vary_as_threads_do_and_stop_when_the_command_does(cluster, spawn, command):
    words = "tune.mid", "--vary", "--format", "float", "--tail", 0
    command(*words, "-o", "out/", "--cluster", cluster.scheduler_address)
    command(*words)
    assert error_db(read("out/tune.wav"), read("tune.wav")) < -90

    earlier = (OUT / "tune.wav").read_bytes()
    Path("tune.mid").write_bytes(ENDLESS)
    process = spawn("tune.mid", "-o", "out/", "--cluster", cluster.scheduler_address)
    until(lambda: writing_in(OUT))
    send(process, CTRL_C)
    assert process.wait() == 130
    until(lambda: names_in(OUT) == ["manifest.jsonl", "tune.wav"])
    assert (OUT / "tune.wav").read_bytes() == earlier


@pytest.mark.parametrize("victim", ["command", "scheduler"])
def test_a_batch_that_waits_for_workers_ends_cleanly(spawn, victim):
    words = "--host 127.0.0.1 --port 0 --no-dashboard --dashboard-address 127.0.0.1:0"
    words = [sys.executable, "-m", "distributed.cli.dask_scheduler", *words.split()]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as scheduler:
        try:
            address = next(line for line in scheduler.stderr if "Scheduler at" in line).split()[-1]
            process = spawn("tune.mid", "-o", "out/", "--cluster", address, text=True)
            assert "no workers" in process.stderr.readline()
            if victim == "command":
                send(process, CTRL_C)
            else:
                scheduler.kill()
            _, said = process.communicate(timeout=120)
        finally:
            scheduler.kill()
    if victim == "command":
        assert process.returncode == 130
        assert said == "gcnsynth: stopped with 0 of 1 files done; the same command resumes\n"
    else:
        assert process.returncode == 1 and "has gone" in said and len(said.splitlines()) == 1
    assert manifest(OUT)["tune.wav"]["status"] == "pending"


def test_a_scheduler_that_is_not_there(command, monkeypatch):
    monkeypatch.setattr(on_cluster, "CONNECT_S", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        (line,) = command("tune.mid", "-o", "out/", "--cluster", address, status=1)
    assert address in line and "scheduler" in line
