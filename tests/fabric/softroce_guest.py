"""Runs under softroce-vm: `softroce_guest.py MODEL SCENARIO...` prints what each scenario saw as a
line of JSON, for test_softroce.py to judge. It needs only the standard library."""

import http.client
import json
import os
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from support.cluster import TIMEOUT, Server
from support.nodes import LONG_PROMPT, SHORT_PROMPT, Nodes, answer, shell

LINK_TIMEOUT = 15  # Probes get a third, which must be enough under emulation on a busy host.
VERBS = ("--transport", "verbs", "--link-timeout", LINK_TIMEOUT)
SERVING = (*VERBS, "--stall-timeout", 10)

Seen = dict[str, Any]


def serve(nodes: Nodes, model: Path) -> Seen:
    with nodes.serve(model, *SERVING) as server:
        return nodes.observe(server, LONG_PROMPT if len(nodes.workers) == 4 else SHORT_PROMPT)


def doctor(nodes: Nodes, _: Path) -> Seen:
    return {"report": nodes.doctor("--suggest")}


def faults_and_link_errors(server: Server) -> list[str]:
    """Those of their series that have counted any."""
    connection = http.client.HTTPConnection("127.0.0.1", server.http_port, timeout=TIMEOUT)
    connection.request("GET", "/metrics")
    lines = connection.getresponse().read().decode().splitlines()
    names = ("ringlet:rank_faults_total", "ringlet:link_errors_total")
    return [line for line in lines if line.startswith(names) and not line.endswith(" 0")]


def fault(nodes: Nodes, model: Path, cause: list[str], cure: list[str]) -> Seen:
    """Breaks a ring under the next request, and then shows the doctor the same fault."""
    with nodes.serve(model, *SERVING) as server:
        for command in cause:
            shell(command)
        start = time.monotonic()
        with ThreadPoolExecutor(1) as pool:
            request = pool.submit(answer, server, SHORT_PROMPT)
            while not request.done() and "Not serving" not in server.process.stderr:
                time.sleep(0.2)
            seen: Seen = {"seconds": time.monotonic() - start, "answer": request.result()}
        seen["status"] = server.status()
        seen["log"] = server.process.stderr
        seen["metrics"] = faults_and_link_errors(server)
    seen["report"] = nodes.doctor(*VERBS)
    for command in cure:
        shell(command)
    return seen


def kill(nodes: Nodes, model: Path) -> Seen:
    """The victim is held, so that its peers wait for it with receives posted."""
    with nodes.serve(model, *VERBS, "--stall-timeout", 60) as server, ThreadPoolExecutor(1) as pool:
        victim = nodes.workers[1]
        os.kill(victim.pid, signal.SIGSTOP)
        request = pool.submit(answer, server, SHORT_PROMPT)
        server.wait_for_status(lambda status: status["running_requests"])
        victim.stop(signal.SIGKILL)
        logged = {node: len(worker.stderr) for node, worker in nodes.workers.items() if node != 1}
        nodes.start_worker(1)
        return {
            "answer": request.result(),
            "status": server.status(),
            "metrics": faults_and_link_errors(server),
            "survivors": [nodes.workers[node].stderr[start:] for node, start in logged.items()],
        }


def mtu_mismatch(nodes: Nodes, model: Path) -> Seen:
    """From the start: lowering the MTU under a connection locks up the guest's kernel."""
    shell("ip link set n1p1 mtu 1500")
    with nodes.serve(model, *SERVING) as server:
        seen = nodes.observe(server, SHORT_PROMPT) | {"log": server.process.stderr}
    seen["report"] = nodes.doctor(*VERBS)
    shell("ip link set n1p1 mtu 9000")
    return seen


def low_memlock(nodes: Nodes, _: Path) -> Seen:
    nodes.workers.pop(1).stop()
    unprivileged = ("setpriv", "--bounding-set=-ipc_lock", "--inh-caps=-ipc_lock")
    nodes.start_worker(1, ("prlimit", "--memlock=1048576", *unprivileged))
    return {"report": nodes.doctor(*VERBS)}


# Faults are on cable 0. The last two are not undone, so they come last in a boot.
SCENARIOS: dict[str, Callable[[Nodes, Path], Seen]] = {
    "serve": serve,
    "doctor": doctor,
    "kill": kill,
    "pulled-cable": partial(fault, cause=["ip link set n0p0 down"], cure=["ip link set n0p0 up"]),
    "mtu-mismatch": mtu_mismatch,
    "silent-loss": partial(
        fault,
        cause=["tc qdisc add dev n0p0 root netem loss 100%"],
        cure=["tc qdisc del dev n0p0 root"],
    ),
    "moved-gid": partial(
        fault,
        cause=[f"ip address {verb} 10.77.0.1/24 dev n0p0" for verb in ("del", "add")],
        cure=[],
    ),
    "low-memlock": low_memlock,
}


def main() -> None:
    model, *names = sys.argv[1:]
    count = int(os.environ["SOFTROCE_NODES"])
    with Nodes([("on-node", str(node)) for node in range(count)]) as nodes:
        for name in names:
            start = time.monotonic()
            seen = SCENARIOS[name](nodes, Path(model))
            print(json.dumps({name: seen}), flush=True)
            print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
