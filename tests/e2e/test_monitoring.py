"""The metrics, and the files of deploy/monitoring under a real Prometheus."""

import contextlib
import json
import math
import os
import re
import shutil
import signal
import subprocess
import time
import urllib.parse

import pytest
import yaml

from support import web
from support.cluster import (
    FREE_PORTS,
    ROOT,
    TIMEOUT,
    Process,
    Server,
    reserved_port,
    serve,
    wait_until,
)

FILES = ROOT / "deploy/monitoring"
BODY = {"prompt": [5] * 100, "max_tokens": 20, "ignore_eos": True}


def program(name):
    found = shutil.which(name, path=f"{ROOT}/.cache/prometheus:{os.environ['PATH']}")
    return found or pytest.skip(f"There is no {name}. `deploy/setup.sh test` fetches it.")


def promtool(*args, stdin=""):
    command = [program("promtool"), *args]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=TIMEOUT)
    return result.returncode, result.stdout + result.stderr


@contextlib.contextmanager
def prometheus(server, folder):
    """With the shipped files, but for the port and the pace. Gives a function that queries it."""
    config = (FILES / "prometheus.yml").read_text().replace("5s", "500ms")
    (folder / "prometheus.yml").write_text(config.replace(":8000", f":{server.http_port}"))
    shutil.copy(FILES / "alerts.yml", folder)

    def query(expression):
        path = "/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        with contextlib.suppress(ConnectionError), web.send(port, path) as response:
            assert response.status in (200, 503), response.read()
            if response.status == 200:
                return [float(each["value"][1]) for each in json.load(response)["data"]["result"]]
        return []

    with reserved_port() as port:
        flags = [f"--web.listen-address=127.0.0.1:{port}", "--storage.tsdb.path=data"]
        command = [program("prometheus"), "--config.file=prometheus.yml", "--log.level=warn"]
        with subprocess.Popen([*command, *flags], cwd=folder) as process:
            try:
                yield query
            finally:
                process.kill()


@pytest.fixture(scope="module")
def server(model):
    with serve(model, 3, "--served-model-name", 'a"b\\c') as running:
        yield running


def test_promtool_accepts_the_config_and_the_alerts_fire_when_they_should():
    for args in [
        ("check", "config", FILES / "prometheus.yml"),
        ("test", "rules", ROOT / "tests/data/alerts_test.yml"),
    ]:
        status, output = promtool(*args)
        assert status == 0, output


def test_counters_count_what_happened(server):
    before = web.metrics(server)
    for _ in range(2):
        web.fetch(server, "/v1/completions", BODY | {"cache_salt": "counted"})
    web.fetch(server, "/v1/completions", BODY | {"top_p": 2}, 400)
    after = web.metrics(server)
    wanted = {
        "prompt_tokens_total": 200,
        "generation_tokens_total": 40,
        "prefix_cache_hits_total": 64,
        "time_to_first_token_seconds_count": 2,
        "inter_token_latency_seconds_count": 38,
        "request_generation_tokens_sum": 40,
        'request_success_total{finished_reason="length"}': 2,
        'request_failure_total{cause="invalid"}': 1,
    }
    assert {name: after[name] - before[name] for name in wanted} == wanted
    # Like vLLM's, the names have a colon, of which the linter disapproves.
    _, findings = promtool("check", "metrics", stdin=web.fetch(server, "/metrics"))
    assert {line.split(" ", 1)[1] for line in findings.splitlines()} == {
        "metric names should not contain ':'"
    }


def test_every_query_of_the_dashboard_returns_data(server, tmp_path):
    panels = json.loads((FILES / "dashboard.json").read_text())["panels"]
    empty = {
        target["expr"]
        .replace("$instance", f"127.0.0.1:{server.http_port}")
        .replace("$__rate_interval", "1m")
        for panel in panels
        for target in panel["targets"]
    }
    assert len(empty) > len(panels) > 10

    def all_answered():
        web.fetch(server, "/v1/completions", BODY)
        empty.difference_update([each for each in empty if any(map(math.isfinite, query(each)))])
        return not empty

    with prometheus(server, tmp_path) as query:
        wait_until(all_answered, lambda: f"No data for {empty}")
        for name in set(re.findall(r"ringlet:\w+", (FILES / "alerts.yml").read_text())):
            assert query(name), f"An alert reads {name}, which does not exist."


def test_the_docs_list_every_metric(server):
    web.fetch(server, "/v1/completions", BODY)
    wait_until(lambda: "expert_picks" in web.fetch(server, "/metrics"), lambda: "No expert load")
    names = set(re.findall(r"# TYPE ringlet:(\w+)", web.fetch(server, "/metrics")))
    assert names - set(re.findall(r"`(\w+)", (ROOT / "docs/monitoring.md").read_text())) == set()


def test_a_killed_worker_is_no_link_error(model, tmp_path):
    rules = yaml.safe_load((FILES / "alerts.yml").read_text())["groups"][0]["rules"]
    (alert,) = [rule["expr"] for rule in rules if rule["alert"] == "RingletLinkErrors"]
    lost = 'sum(ringlet:rank_faults_total{cause="disconnected"})'
    with serve(model, 3, "--transport", "tcp") as server, prometheus(server, tmp_path) as query:
        # The coordinator may end the epoch before any peer has noticed.
        for kills in range(1, 9):
            with server.open_stream():
                wait_until(lambda: query("ringlet:link_errors_total"), lambda: "No traffic")
                os.kill(server.status()["workers"][kills % 3]["pid"], signal.SIGKILL)
                server.process.wait_for_line("Ready")
            wait_until(lambda kills=kills: query(lost) == [kills], lambda: str(query(lost)))
            server.wait_until_idle()
            if query("increase(ringlet:link_errors_total[10m]) > 0"):
                break
        else:
            pytest.fail("No peer counted a link error, so this shows nothing.")
        assert query(alert) == []


def test_a_straggler_and_a_dead_rank_show(model):
    def by_rank(name):
        return [web.metrics(server).get(f'{name}{{rank="{rank}"}}') for rank in range(2)]

    with contextlib.ExitStack() as stack:
        process = stack.enter_context(Process("coordinator", model, "--workers", 2, *FREE_PORTS))
        server = Server(process, process.wait_for_port(), (), process.wait_for_http_port())
        for _ in range(2):
            stack.enter_context(Process("worker", "--join", f"127.0.0.1:{server.port}"))
        process.wait_for_line("Ready")
        straggler = server.status()["workers"][1]["pid"]

        os.kill(straggler, signal.SIGSTOP)
        with web.posted(server.http_port, "/v1/completions", BODY) as connection:
            time.sleep(2)
            os.kill(straggler, signal.SIGCONT)
            assert connection.getresponse().status == 200
        name = "rank_collective_wait_seconds_total"
        wait_until(lambda: by_rank(name)[0] > by_rank(name)[1] + 1, lambda: str(by_rank(name)))
        assert web.fetch(server, "/health")["state"] == "serving"

        os.kill(straggler, signal.SIGKILL)
        wait_until(lambda: by_rank("rank_up") == [1, 0], lambda: str(by_rank("rank_up")))
        assert "Rank 1" in web.fetch(server, "/health", status=503)["reason"]
