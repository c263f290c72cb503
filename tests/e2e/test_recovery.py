"""Open requests outlast lost workers, and a server that is told to stop."""

import contextlib
import ctypes
import json
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from grpc_chat import method
from support import web
from support.accuracy import FLOAT32
from support.cluster import FREE_PORTS, STOP_TIMEOUT, Process, Server, serve, wait_until
from support.rpc import dial
from support.streams import Streams

ROUTE = "/v1/completions"
PTRACE_SEIZE, PTRACE_INTERRUPT, ANY_THREAD = 0x4206, 0x4207, 0x40000000
ENDLESS = {"prompt": "Go", "max_tokens": None, "ignore_eos": True, "stream": True}


@contextlib.contextmanager
def held_thread(pid, name):
    """Stops one thread of a process, as a debugger does, until the process dies."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    thread = min(int(task.name) for task in tasks if (task / "comm").read_text().strip() == name)
    libc = ctypes.CDLL(None)
    if libc.ptrace(PTRACE_SEIZE, thread, None, None) != 0:
        pytest.skip("ptrace is not allowed here.")
    assert libc.ptrace(PTRACE_INTERRUPT, thread, None, None) == 0
    assert os.WIFSTOPPED(os.waitpid(thread, ANY_THREAD)[1])
    yield
    wait_until(lambda: os.waitpid(thread, ANY_THREAD | os.WNOHANG)[0], lambda: "It lives on.")


def faults(server):
    return {key: count for key, count in web.metrics(server).items() if "faults" in key and count}


def wait_for_outage(server):
    """Returns what /health says of it."""
    seen = []

    def unhealthy():
        with web.send(server.http_port, "/health") as response:
            seen.append(json.load(response))
            return response.status == 503

    wait_until(unhealthy, lambda: server.process.stderr)
    return seen[-1]["reason"]


def test_streams_go_on_unchanged_while_serve_replaces_dead_and_frozen_workers(model):
    with serve(model, 3, *FLOAT32.flags) as server:
        streams = Streams(server)
        with streams.running():
            for rank, fault in ((0, signal.SIGKILL), (2, signal.SIGSTOP)):
                victim = server.status()["workers"][rank]["pid"]
                os.kill(victim, fault)
                wait_for_outage(server)
                server.wait_for_status(lambda status: status["state"] == "serving")
                streams.wait_for_answers()
                assert victim not in server.process.still_running()
        server.wait_until_idle()
        assert server.process.stderr.count("has kept its weights") == 4
        assert faults(server) == {
            'rank_faults_total{cause="disconnected",rank="0"}': 1,
            'rank_faults_total{cause="silent",rank="2"}': 1,
        }


def test_a_worker_that_beats_but_never_ends_its_step_is_named_and_replaced(model):
    body = {"prompt": "Go", "max_tokens": 8, "seed": 1, "ignore_eos": True}
    with serve(model, 3) as server, ThreadPoolExecutor(1) as pool:
        wanted = web.fetch(server, ROUTE, body)["choices"]
        victim = server.status()["workers"][1]["pid"]
        with held_thread(victim, "executor"):
            request = pool.submit(web.fetch, server, ROUTE, body)
            assert re.match(rf"Rank 1 \(.*pid {victim}\) is stuck", wait_for_outage(server))
        assert request.result()["choices"] == wanted
        assert "cannot be broken off" in server.process.stderr
        assert faults(server)['rank_faults_total{cause="stuck",rank="1"}'] == 1


def test_a_worker_that_is_stuck_between_epochs_ends_itself(model):
    with serve(model, 2) as server:
        stuck, other = (worker["pid"] for worker in server.status()["workers"])
        with held_thread(stuck, "executor"):
            os.kill(other, signal.SIGKILL)
            server.wait_for_status(lambda status: status["state"] == "probing")
        server.wait_for_status(lambda status: status["state"] == "serving")
        assert "cannot be broken off" in server.process.stderr


def test_a_pause_under_the_deadline_evicts_nobody(model):
    with serve(model, 3, *FLOAT32.flags) as server:
        streams = Streams(server)
        with streams.running():
            victim = server.status()["workers"][1]["pid"]
            os.kill(victim, signal.SIGSTOP)
            time.sleep(3.8)
            os.kill(victim, signal.SIGCONT)
            streams.wait_for_answers()
        assert (server.status()["epoch"], faults(server)) == (1, {})


@pytest.fixture
def stoppable(model, request):
    with Process("serve", model, "--workers", 2, *FREE_PORTS, *request.param) as process:
        server = Server(process, process.wait_for_port(), (), process.wait_for_http_port())
        process.wait_for_line("Ready")
        yield server
        assert process.wait(STOP_TIMEOUT) == 0
        assert not process.still_running()


@pytest.mark.parametrize("stoppable", [("--drain-timeout", 600)], indirect=True)
def test_sigterm_lets_open_requests_finish_and_takes_no_new_ones(stoppable):
    worker = stoppable.status()["workers"][0]["pid"]
    with dial(stoppable.port) as channel:
        os.kill(worker, signal.SIGSTOP)  # Holds the requests open.
        stream = method(channel, "Generate")(text="Go", max_tokens=50, ignore_eos=True)
        body = ENDLESS | {"max_tokens": 600, "stream": False}
        with web.posted(stoppable.http_port, ROUTE, body) as connection:
            stoppable.wait_for_status(lambda s: s["running_requests"] + s["waiting_requests"] == 2)
            os.killpg(stoppable.process.pid, signal.SIGTERM)  # As a service manager does.
            wait_until(lambda: "Waiting up to" in stoppable.process.stderr, lambda: "No drain")
            assert web.fetch(stoppable, "/health", status=503)["state"] == "draining"
            assert "stopping" in web.fetch(stoppable, ROUTE, ENDLESS, 503)["error"]["message"]
            os.kill(worker, signal.SIGKILL)  # It is replaced even now.
            assert b'"completion_tokens":600' in connection.getresponse().read()
        assert len(list(stream)) == 50


@pytest.mark.parametrize(
    ("stoppable", "signals"),
    [(("--drain-timeout", 1), 1), (("--drain-timeout", 600), 2)],
    indirect=["stoppable"],
)
def test_a_request_that_outlasts_the_drain_is_told_why(stoppable, signals):
    with web.send(stoppable.http_port, ROUTE, ENDLESS) as response:
        for _ in range(signals):
            os.kill(stoppable.process.pid, signal.SIGTERM)
            wait_until(lambda: "Waiting up to" in stoppable.process.stderr, lambda: "No drain")
        assert "stopping" in list(web.events(response))[-1]["error"]["message"]
