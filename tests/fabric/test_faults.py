"""Random faults under 16 streams. RINGLET_FAULTS sets their number, and `-s` shows the times."""

import contextlib
import os
import random
import signal
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from fabric.namespaces import COUNT, HUB, SPACES, enter, ip, wait_for_links
from support import web
from support.cluster import wait_until
from support.streams import Streams

FAULTS = int(os.environ.get("RINGLET_FAULTS", "3"))


def enter_hub():
    enter(HUB)


@contextlib.contextmanager
def kill(nodes, node):
    nodes.workers[node].stop(signal.SIGKILL)
    nodes.start_worker(node)  # As a service manager would.
    yield


@contextlib.contextmanager
def freeze(nodes, node):
    """A spare joins from the same node, and the frozen worker never stirs again."""
    frozen = nodes.workers[node]
    os.kill(frozen.pid, signal.SIGSTOP)
    nodes.start_worker(node)
    yield
    frozen.stop(signal.SIGKILL)


@contextlib.contextmanager
def cut(_, node):
    ip(SPACES[node], f"link set n{node}p0 down")
    yield
    ip(SPACES[node], f"link set n{node}p0 up")
    wait_for_links(down=0)


def test_a_cut_cable_is_counted_as_the_alert_for_links_expects(ring, model):
    def faults():
        with ThreadPoolExecutor(1, initializer=enter_hub) as hub:
            metrics = hub.submit(web.metrics, server).result()
        return [series for series, count in metrics.items() if "faults" in series and count]

    with ring.serve(model, "--transport", "tcp") as server, server.open_stream(), cut(ring, 1):
        server.process.wait_for_line("Ready")
        (fault,) = faults()
    assert 'cause="link"' in fault


def test_every_stream_outlasts_random_faults(ring, model):
    dice, pauses, open_cable = random.Random(0), defaultdict(list), None
    faults = [(kill, freeze, cut)[number % 3] for number in range(FAULTS)]
    dice.shuffle(faults)
    with ring.serve(model, "--transport", "tcp") as server:
        streams = Streams(server)
        with streams.running(enter_hub):
            for fault in faults:
                # A cable that was plugged in again is not in use until the next epoch.
                node = dice.choice([n for n in range(COUNT) if fault is not cut or n != open_cable])
                open_cable = node if fault is cut else None
                time.sleep(dice.uniform(0, 0.3))
                rings, start = server.process.stdout.count("Ready"), time.monotonic()
                with fault(ring, node):
                    wait_until(
                        lambda rings=rings: server.process.stdout.count("Ready") > rings,
                        lambda: server.process.stderr[-4000:],
                    )
                    # Tokens that were on their way at the fault have long arrived by then.
                    pauses[fault.__name__].append(streams.first_token_after(start + 0.9) - start)
                    streams.wait_for_answers()
        server.wait_until_idle()
        assert server.status()["epoch"] > FAULTS
    # Only newcomers have loaded, however the ring was cabled.
    assert [worker.stderr.count(" loaded ") for worker in ring.workers.values()] == [1] * COUNT
    print(f"\n{sum(streams.completed)} answers were complete and unchanged.")
    for name, seconds in pauses.items():
        median, least, most = statistics.median(seconds), min(seconds), max(seconds)
        print(f"{len(seconds)} x {name}: a token after {median:.2f} s ({least:.2f} to {most:.2f})")
