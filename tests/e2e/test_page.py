"""The page's files and /status, without a browser. tests/oracle/test_page_live.py has one."""

import re
import signal

import pytest

from support import web
from support.cluster import ROOT, serve, wait_until
from support.site import site_for, wait_for_ring

STATIC = ROOT / "coordinator/server/page/static"
TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg"}


@pytest.fixture(scope="module")
def guarded(model):
    with serve(model, 1, "--api-key", "key") as server:
        yield server


def status_once(server, condition):
    seen = []

    def met():
        seen.append(web.fetch(server, "/status"))
        return condition(seen[-1])

    wait_until(met, lambda: f"It is stuck at {seen[-1]}")
    return seen[-1]


def test_the_files_need_no_key_and_are_exactly_their_sources(guarded):
    files = [file for file in STATIC.iterdir() if file.suffix in TYPES]
    assert len(files) > 3
    for file in files:
        path = "/" if file.name == "index.html" else f"/page/{file.name}"
        with web.send(guarded.http_port, path) as response:
            assert (response.status, response.read()) == (200, file.read_bytes())
        assert response.getheader("Content-Type").startswith(TYPES[file.suffix])
        assert response.getheader("X-Content-Type-Options") == "nosniff"


def test_the_policy_allows_no_other_origin_no_inline_script_and_no_frame(guarded):
    with web.send(guarded.http_port, "/?query") as response:
        rules = response.getheader("Content-Security-Policy").split("; ")
    policy = dict(rule.split(" ", 1) for rule in rules)
    assert policy.pop("require-trusted-types-for") == "'script'"
    assert set(policy.values()) == {"'self'", "'none'"}
    for name in ("default-src", "frame-ancestors", "base-uri", "form-action", "trusted-types"):
        assert policy[name] == "'none'"


@pytest.mark.parametrize("path", ["/status", "/page/", "/page/x.js", "/page/../status", "//"])
def test_nothing_beside_the_files_is_open(guarded, path):
    web.fetch(guarded, path, status=401)


def test_only_reading_a_file_is_open(guarded):
    web.fetch(guarded, "/", {}, status=401)


def test_the_page_does_not_stand_in_for_unknown_routes(model):
    with serve(model, 1) as server:
        for path in ("/nothing", "/v1/", "/page/nothing.js", "/page/main.js/"):
            assert "docs/api.md" in web.fetch(server, path, status=404)["error"]["message"]


def test_status_agrees_with_the_rpc_and_is_documented(model):
    with serve(model, 3, "--transport", "tcp", "--served-model-name", "m") as server:
        server.generate("Hello", max_tokens=4)
        server.wait_until_idle()

        def sent_by_rpc():
            workers = server.status()["workers"]
            return {(w["rank"], k["peer"]): k["sent_bytes"] for w in workers for k in w["links"]}

        def agrees(status):
            sent = {}
            for link in status["links"]:
                a, b = link["ranks"]
                sent[a, b], sent[b, a] = link["sent_bytes"]
            computed = all(rank["compute_seconds"] for rank in status["ranks"])
            return computed and all(sent.values()) and sent == sent_by_rpc()

        status, expected = status_once(server, agrees), server.status()
    assert (status["model"], status["state"], status["shape"]) == ("m", "serving", "mesh")
    assert [link["transport"] for link in status["links"]] == ["tcp"] * 3
    for rank, worker in zip(status["ranks"], expected["workers"], strict=True):
        assert (rank["pid"], rank["host"], rank["loaded"]) == (worker["pid"], worker["host"], 1)
        parts = [rank["plan"][f"{part}_bytes"] for part in ("weight", "kv_cache", "other")]
        assert (parts[0], sum(parts)) == (worker["weight_bytes"], worker["planned_peak_bytes"])
    documented = set(re.findall(r"`(\w+)", (ROOT / "docs/monitoring.md").read_text()))
    assert {*status, *rank, *rank["plan"], *status["links"][0]} - documented == set()


def test_status_follows_a_ring_as_it_forms_breaks_and_shrinks(model):
    with site_for(model) as site:
        server = site.coordinator("--replan-after", 3)
        first = site.worker()
        status = status_once(server, lambda status: status["spares"])
        assert (status["ranks"], status["links"], status["findings"]) == ([], [], None)

        second = site.worker()
        wait_for_ring(server, first, second)
        spare = site.worker()
        whole = status_once(server, lambda status: status["spares"])
        assert [worker["pid"] for worker in whole["spares"]] == [spare.pid]
        spare.stop()
        status_once(server, lambda status: not status["spares"])

        first.stop(signal.SIGKILL)
        broken = status_once(server, lambda status: any(rank["lost"] for rank in status["ranks"]))
        assert [(rank["lost"], rank["host"]) for rank in broken["ranks"]] == [
            (rank["pid"] == first.pid, rank["host"]) for rank in whole["ranks"]
        ]
        assert [link["ranks"] for link in broken["links"]] == [[0, 1]]

        shrunk = status_once(server, lambda status: status["state"] == "serving")
        assert [rank["pid"] for rank in shrunk["ranks"]] == [second.pid]
        assert (shrunk["world_size"], shrunk["links"]) == (2, [])
