"""Processes that start in any order, stop, die and freeze."""

import os
import signal
import subprocess
import sys
import time

import pytest

from support import web
from support.accuracy import FLOAT32
from support.cluster import (
    FREE_PORTS,
    ROOT,
    STOP_TIMEOUT,
    TIMEOUT,
    Process,
    Server,
    binary,
    run,
    wait_until,
)
from support.rpc import dial, is_healthy
from support.site import site_for, wait_for_ring
from support.streams import Streams


@pytest.fixture
def site(model):
    with site_for(model) as started:
        yield started


def answer(server):
    return server.generate("Hello", max_tokens=8, seed=1, ignore_eos=True)["token_ids"]


def test_workers_wait_for_a_coordinator_and_outlive_it(site):
    early = site.worker()
    wait_until(lambda: "Waiting for a coordinator" in early.stderr, lambda: early.stderr)
    time.sleep(3)  # Longer than a stuck worker is given to end its step.
    server = site.coordinator()
    status = server.wait_for_status(lambda status: status["workers"])
    assert (status["state"], status["reason"]) == ("waiting", "1 of 2 workers have joined.")
    late = site.worker()
    wait_for_ring(server, early, late)
    before = answer(server)

    with server.open_stream() as client:
        server.process.stop(signal.SIGKILL)
        assert client.wait(STOP_TIMEOUT) == 1
    server = site.coordinator()
    wait_for_ring(server, early, late)
    assert answer(server) == before
    assert [worker.stderr.count(" loaded ") for worker in (early, late)] == [1, 1]
    assert [process.stop() for process in (early, server.process, late)] == [0, 0, 0]


def test_a_spare_takes_the_place_of_a_worker_that_dies_idle(site):
    server = site.coordinator()
    victim, survivor = site.worker(), site.worker()
    wait_for_ring(server, victim, survivor)
    before = answer(server)
    spare = site.worker()
    status = server.wait_for_status(lambda status: len(status["workers"]) == 3)
    assert (status["state"], status["epoch"]) == ("serving", 1)

    victim.stop(signal.SIGKILL)
    wait_for_ring(server, survivor, spare)
    assert answer(server) == before
    assert survivor.stderr.count(" loaded ") == 1


def test_the_ring_names_a_dead_worker_carries_on_without_it_and_takes_it_back(site):
    server = site.coordinator("--replan-after", 4, *FLOAT32.flags)
    victim, survivor = site.worker(), site.worker()
    ranks = {
        each["pid"]: each["rank"] for each in wait_for_ring(server, victim, survivor)["workers"]
    }
    streams = Streams(server)
    with streams.running(), dial(server.port) as channel:
        victim.stop(signal.SIGKILL)
        name = f"pid {victim.pid}) has disconnected"
        wait_until(lambda: not is_healthy(channel, f"rank-{ranks[victim.pid]}"), lambda: "It is up")
        assert name in web.fetch(server, "/health", status=503)["reason"]
        assert is_healthy(channel, f"rank-{ranks[survivor.pid]}") and not is_healthy(channel)

        wait_for_ring(server, survivor)
        streams.wait_for_answers()
        assert "The ring has 1 of 2 ranks" in server.run("status").stdout
        assert web.metrics(server)["ring_size"] == 1

        wait_for_ring(server, survivor, site.worker())
        streams.wait_for_answers()
    server.wait_until_idle()


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=lambda fault: fault.name)
def test_a_worker_lost_in_mid_stream_is_named_and_can_be_replaced(site, fault):
    server = site.coordinator("--recovery-timeout", 1)
    victim, survivor = site.worker(), site.worker()
    wait_for_ring(server, victim, survivor)
    before = answer(server)

    with server.open_stream() as client:
        os.kill(victim.pid, fault)
        assert client.wait(STOP_TIMEOUT) == 1
        assert f"pid {victim.pid})" in client.stderr and "Try again" in client.stderr
    status = server.wait_for_status(lambda status: len(status["workers"]) == 1)
    assert status["state"] == "waiting"
    assert f"pid {victim.pid})" in status["reason"]

    wait_for_ring(server, survivor, site.worker())
    assert answer(server) == before


@pytest.fixture
def served(model):
    with Process("serve", model, "--workers", 3, *FREE_PORTS) as process:
        server = Server(process, process.wait_for_port())
        process.wait_for_line("Ready")
        yield server


def test_ctrl_c_ends_serve_without_an_error(served):
    with served.open_stream() as client:
        os.killpg(served.process.pid, signal.SIGINT)  # A terminal signals the whole group.
        assert served.process.wait(STOP_TIMEOUT) == 0
        assert client.wait(STOP_TIMEOUT) == 1
    assert not served.process.still_running()
    complaints = [line for line in served.process.stderr.splitlines() if " info " not in line]
    assert len(complaints) == 1 and "has failed (unavailable)" in complaints[0]  # The open stream.


@pytest.mark.parametrize("inherited", ["--ignore-signal", "--block-signal"])
def test_signals_reach_the_programs_under_test_however_the_suite_was_started(inherited):
    """`make test &` in a script ignores SIGINT. These two send SIGINT and SIGTERM."""
    tests = (
        f"{__file__}::{test_ctrl_c_ends_serve_without_an_error.__name__}",
        "tests/e2e/test_gpu_kit.py::test_ending_it_ends_the_stage_and_removes_its_files",
    )
    suite = (sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *tests)
    result = subprocess.run(
        ["env", f"{inherited}=HUP,INT,QUIT,TERM,USR1", *suite],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert result.returncode == 0 and "2 passed" in result.stdout, result.stdout


def test_killing_serve_kills_its_workers(served):
    process = served.process
    assert len(process.still_running()) == 4
    process.stop(signal.SIGKILL)
    wait_until(lambda: not process.still_running(), lambda: process.describe("left a worker"))


def test_serve_ends_once_its_workers_keep_dying(model):
    with Process("serve", model, *FREE_PORTS) as process:
        process.wait_for_line("Ready")
        seen = {process.pid}
        for _ in range(4):
            wait_until(lambda: set(process.still_running()) - seen, lambda: process.stderr)
            (victim,) = set(process.still_running()) - seen
            seen.add(victim)
            os.kill(victim, signal.SIGKILL)
        assert process.wait(STOP_TIMEOUT) == 1
        assert f"pid {victim} was ended by signal 9" in process.stderr.splitlines()[-1]
        assert not process.still_running()


def test_a_worker_and_a_client_reach_a_name_that_only_nss_knows(model):
    env = {
        "LD_PRELOAD": str(binary().parent / "tests/libnss_ringlet.so.2"),
        "ASAN_OPTIONS": "verify_asan_link_order=0",
    }
    with Process("coordinator", model, *FREE_PORTS) as coordinator:
        port = coordinator.wait_for_port()
        with Process("worker", "--join", f"spark-test.local:{port}", env=env):
            coordinator.wait_for_line("Ready", timeout=60)
            result = run("status", "--host", "spark-test.local", "--grpc-port", port, env=env)
            assert result.returncode == 0 and "serving" in result.stdout.lower(), result
