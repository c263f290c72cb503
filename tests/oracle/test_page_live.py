"""Headless Chromium uses the page at /, as a person would."""

import itertools
import json
import signal
import time

import pytest

from support import web
from support.browser import open_tab
from support.cluster import FREE_PORTS, Process, Server, reserved_port, serve, wait_until
from support.reciter import make_reciter
from support.site import site_for, wait_for_ring

THOUGHT = "<b>Hm</b> &lt;"
MARKUP = [
    "<script>window.ran = 1</script>",
    '<img src="http://localhost:9/x" onerror="window.ran = 2">',
    '</p><a href="javascript:window.ran = 3">é😀</a>\n',
    "  <style>* { display: none }</style> &amp; <!--",
]
KEY = "key-of-this-test"
HOST = "<img src=x onerror=ran=4>"


@pytest.fixture
def tab():
    """Fails a test in which the page threw, broke its policy or asked another origin."""
    with open_tab() as opened:
        opened.resize(1280, 900)
        yield opened
        assert opened.complaints() == []
        assert opened.evaluate("window.ran") is None
        origin = opened.evaluate("location.origin")
        urls = {request["url"] for request in opened.requests()}
        assert f"{origin}/status" in urls
        assert [url for url in urls if not url.startswith(f"{origin}/")] == []


@pytest.fixture(scope="module")
def reciter(tmp_path_factory):
    script = [text.encode() for text in (THOUGHT, "</think>", *MARKUP)]
    with serve(make_reciter(tmp_path_factory.mktemp("reciter"), script), 2) as server:
        yield server


def visit(tab, server):
    tab.open(f"http://127.0.0.1:{server.http_port}/")


def chats(tab):
    return [json.loads(each["postData"]) for each in tab.requests() if each["method"] == "POST"]


def test_a_killed_rank_shows_within_two_seconds_and_until_it_is_replaced(tab, model):
    with site_for(model) as site:
        server = site.coordinator()
        visit(tab, server)
        tab.wait_for_text("#banner", "0 of 2 workers")
        workers = [site.worker(), site.worker()]
        ranks = {each["pid"]: each["rank"] for each in wait_for_ring(server, *workers)["workers"]}
        tab.wait_for_text("#state", "Serving")
        tab.evaluate("""void new MutationObserver(() => {
          if (document.querySelector("#ring .is-lost")) window.lostAt ??= Date.now();
        }).observe(document.body, {subtree: true, attributes: true})""")

        killed = time.time()
        workers[1].stop(signal.SIGKILL)
        tab.wait_for("window.lostAt")
        delay = tab.evaluate("window.lostAt") / 1000 - killed
        print(f"It showed after {delay:.2f} s.")
        assert 0 < delay < 2

        visit(tab, server)  # A page that never saw the rank alive.
        tab.wait_for_text("#state", "Rank lost")
        assert tab.texts(".rank.is-lost .number") == [str(ranks[workers[1].pid])]
        assert "down" in tab.texts(".link-label")[0]

        wait_for_ring(server, workers[0], site.worker())
        site.worker()
        tab.wait_for_text("#rank-count", "2 of 2, and 1 spare")
        assert tab.texts(".is-lost") == []
        tab.wait_for_text("#events", "has disconnected")


def test_a_worker_stays_lost_once_the_ring_serves_without_it(tab, model):
    with site_for(model) as site:
        server = site.coordinator("--replan-after", 1)
        victim = site.worker()
        host = wait_for_ring(server, victim, site.worker())["workers"][0]["host"]
        visit(tab, server)
        tab.wait_for_text("#state", "Serving")
        victim.stop(signal.SIGKILL)
        tab.wait_for_text("#events", "Serving on 1 rank,")
        assert tab.evaluate("document.querySelector('.rank.is-lost .host').title") == host


def test_a_reply_full_of_html_is_shown_as_text(tab, reciter):
    visit(tab, reciter)
    tab.wait_for_text("#state", "Serving")
    tab.evaluate("document.getElementById('thinking').value = 'enabled'")
    for turn, question in enumerate(("<i>First</i>", "Second"), 1):
        tab.enter("#prompt", question)
        tab.wait_for(f"document.querySelectorAll('.turn:not(:has(.arriving))').length == {turn}")
    answer = "".join(MARKUP)
    assert tab.texts(".answer") == [answer] * 2
    assert tab.texts(".question") == ["<i>First</i>", "Second"]
    assert [each["content"] for each in chats(tab)[1]["messages"]] == [
        *("<i>First</i>", answer, "Second")
    ]
    assert tab.texts(".reasoning p") == []
    tab.click(".reasoning summary")
    assert tab.texts(".reasoning p") == [THOUGHT]
    assert tab.evaluate("document.querySelectorAll('#messages p *').length") == 0

    tab.click("#new-chat")
    tab.enter("#prompt", "Third")
    tab.wait_for_text(".stats", "tokens")
    assert chats(tab)[2]["messages"] == [{"role": "user", "content": "Third"}]


def test_a_refusal_is_shown_and_the_question_kept(tab, reciter):
    visit(tab, reciter)
    tab.wait_for_text("#state", "Serving")
    tab.enter("#prompt", "x" * 5000)
    tab.wait_for_text("#messages .error", "maximum context length")
    assert tab.evaluate("document.getElementById('prompt').value") == "x" * 5000


def test_an_answer_streams_moves_the_gauges_and_can_be_stopped(tab, model):
    endless = json.dumps({"temperature": 0, "eos_token_id": []})
    with serve(model, 2, "--override-generation-config", endless) as server:
        visit(tab, server)
        tab.wait_for_text(".link-label", "idle")
        tab.wait_for_text("#chart-generated .value", "0")
        tab.enter("#prompt", "Go on")
        tab.wait_for("document.querySelector('.arriving').textContent")
        tab.wait_for_text(".link-label", "B/s")
        tab.wait_for_text(".rank", "% compute")
        for chart in ("generated", "firstToken", "interToken"):
            tab.wait_for(f"parseFloat(document.querySelector('#chart-{chart} .value').textContent)")
        tab.wait_for_text("#chart-reuse .value", "0%")

        tab.click("#stop")
        tab.wait_for_text(".stats", "Stopped")
        abandoned = 'request_failure_total{cause="abandoned"}'
        wait_until(lambda: web.metrics(server)[abandoned] == 1, lambda: "The request goes on.")
        assert tab.texts("#send") == ["Send"] and tab.texts(".answer") != [""]


def test_it_asks_for_the_key_and_keeps_it_only_for_the_tab(tab, model):
    with serve(model, 1, "--api-key", KEY, "--served-model-name", "secret-name") as server:
        visit(tab, server)
        tab.wait_for_text("#key-form")
        assert tab.texts("#key-error") == []
        tab.enter("#key", "wrong")
        tab.wait_for_text("#key-error")
        assert "secret-name" not in tab.evaluate("document.body.textContent")
        assert server.process.stderr.count("status 401") == 2

        tab.enter("#key", KEY)
        tab.wait_for_text("#model", "secret-name")
        visit(tab, server)
        tab.wait_for_text("#chart-generated .value", "0")
        tab.enter("#prompt", "Hello")
        tab.wait_for("document.querySelector('.answer:not(:empty), .stats') != null")
        assert tab.evaluate("[localStorage.length, document.cookie]") == [0, ""]
        assert not any("of-this-test" in request["url"] for request in tab.requests())

        with tab.reloading():
            tab.click("#forget-key")
        tab.wait_for_text("#key-form")
        assert tab.evaluate("sessionStorage.length") == 0


def test_it_outlasts_its_server(tab, model):
    with reserved_port() as port:
        for workers in (2, 1):
            flags = ("--workers", workers, "--grpc-port", 0, "--port", port)
            with Process("serve", model, *flags) as process:
                process.wait_for_line("Ready")
                if workers == 2:
                    tab.open(f"http://127.0.0.1:{port}/")
                tab.wait_for_text("#rank-count", f"{workers} of {workers}")
                tab.wait_for_text("#state", "Serving")
            tab.wait_for_text("#state", "No connection")
    tab.enter("#prompt", "Anyone there?")
    tab.wait_for_text("#messages .error", "connection")


def test_a_host_name_stays_text(tab, model):
    rename = ("sh", "-c", 'echo "$0" >/proc/sys/kernel/hostname && exec "$@"', HOST)
    via = ("unshare", "--map-root-user", "--uts", *rename)
    with Process("serve", model, "--workers", 2, *FREE_PORTS, via=via) as process:
        visit(tab, Server(process, process.wait_for_port(), (), process.wait_for_http_port()))
        tab.wait_for_text("#state", "Serving")
        tab.click(".rank button")
        assert tab.texts(".details dd")[0].startswith(HOST)
        assert tab.texts("#ring .host") == ["<img s…an=4>"] * 2
        assert tab.evaluate("document.querySelectorAll('main :is(img, image)').length") == 0


def make_up(status, shape, count):
    """A status of two ranks, as it would be with `count`."""
    line = [[rank, rank + 1] for rank in range(count - 1)]
    pairs = {
        "line": line,
        "ring": [*line, [0, count - 1]],
        "mesh": list(itertools.combinations(range(count), 2)),
    }[shape]
    return status | {
        "shape": shape,
        "world_size": count,
        "ranks": [status["ranks"][0] | {"rank": i, "host": f"spark-{i}"} for i in range(count)],
        "links": [{"ranks": pair, "transport": "verbs", "sent_bytes": [0, 0]} for pair in pairs],
    }


def pretend(tab, status):
    tab.evaluate(f"""{{
      const real = window.realFetch ??= fetch;
      const text = JSON.stringify({json.dumps(status)});
      window.fetch = async (path, how) => path == "status" ? new Response(text) : real(path, how);
    }}""")


def test_rings_of_every_shape_and_size_fit_their_frame(tab, reciter):
    visit(tab, reciter)
    tab.wait_for_text("#state", "Serving")
    tab.resize(360, 800)
    real = web.fetch(reciter, "/status")
    for shape, count in (("mesh", 1), ("line", 3), ("ring", 12), ("ring", 13), ("mesh", 64)):
        status = make_up(real, shape, count)
        pretend(tab, status)
        tab.wait_for_text("#rank-count", f"{count} of {count}")
        assert len(tab.texts("#ring .link")) == len(status["links"])
        inside = tab.evaluate("""[...document.querySelectorAll("#ring .node")].map(node => {
          const [a, b] = [node, node.closest("svg")].map(each => each.getBoundingClientRect());
          return a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
        })""")
        assert inside == [True] * count
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
    tab.click(".rank:last-child button")
    assert len(tab.texts(".details tr")) == 1 + 63


def test_loading_findings_and_fallbacks_are_shown(tab, reciter):
    visit(tab, reciter)
    tab.wait_for_text("#findings", "nothing is wrong")
    status = make_up(web.fetch(reciter, "/status"), "ring", 3) | {"state": "loading"}
    for rank in status["ranks"]:
        rank["loaded"] = rank["rank"] / 4
    status["links"][1] |= {"transport": "tcp", "fallback_reason": "No RoCE."}
    finding = dict(code="mtu", node=HOST, port="p0", peer="", expected="9000", found="1500")
    status["findings"] = [finding | {"fix": "Raise it.", "harmless": False}]
    pretend(tab, status)
    tab.wait_for_text("#state", "Loading")
    assert tab.texts("#ring .number") == ["0%", "25%", "50%"]
    assert tab.texts(".link-label .name") == ["RoCE", "TCP", "RoCE"]
    assert tab.texts("#findings li") == [
        f"mtu {HOST}, port p0Expected 9000; found 1500.Fix: Raise it.",
        "Ranks 1–2 fell back to TCPNo RoCE.",
    ]
