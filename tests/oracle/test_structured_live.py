"""Unmodified clients get structured data from real models, and a browser gets a stream."""

import http.server
import json
import os
import queue
import subprocess
import sys
import threading

import pytest

import structured_clients
from support.browser import ALONE, chromium
from support.cases import GRANITE, SMOLLM2
from support.cluster import TIMEOUT, serve


@pytest.fixture(scope="module", params=[SMOLLM2, GRANITE], ids=["smollm2", "granite"])
def published(request):
    return request.param


@pytest.fixture(scope="module")
def server(published, pull):
    with serve(pull(published), 3, "--max-model-len", 2048, "--served-model-name", "m") as running:
        yield running


@pytest.mark.parametrize("name", structured_clients.CLIENTS)
def test_a_client_gets_a_person(server, published, name, tmp_path):
    url = f"http://127.0.0.1:{server.http_port}/v1"
    result = subprocess.run(
        [sys.executable, structured_clients.__file__, name, url],
        env=os.environ | structured_clients.OFFLINE | {"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    print(result.stdout)
    # SmolLM2 has the generic syntax, and is too small to learn from it what goes into a call.
    if published == GRANITE or name not in ("anthropic", "pydantic_ai", "instructor"):
        assert "Ada" in json.loads(result.stdout.splitlines()[-1])["name"]


PAGE = """<script>
const ask = (path, headers, body) => fetch(`http://127.0.0.1:${location.hash.slice(1)}${path}`, {
  method: "POST",
  headers: {"content-type": "application/json", ...headers},
  body: JSON.stringify({stream: true, max_tokens: 2, ...body}),
}).then(async reply => [reply.headers.get("x-request-id"), await reply.text()], String);
Promise.all([
  ask("/v1/messages", {"x-api-key": "key", "anthropic-version": "2023-06-01", "x-request-id": "a"},
      {messages: [{role: "user", content: "Hi"}]}),
  ask("/v1/responses", {authorization: "Bearer key", "x-request-id": "b"}, {input: "Hi"}),
]).then(results => fetch("/", {method: "POST", body: JSON.stringify(results)}));
</script>"""


class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(PAGE.encode())

    def do_POST(self):
        self.server.results.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.do_GET()


def test_a_browser_streams_from_an_allowed_origin_and_no_other(model, tmp_path):
    browser = chromium()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Page) as site:
        site.results = queue.Queue()
        threading.Thread(target=site.serve_forever, daemon=True).start()
        allowed, other = (
            f"http://{host}:{site.server_port}" for host in ("127.0.0.1", "localhost")
        )
        flags = ("--api-key", "key", "--allowed-origins", allowed)
        with serve(model, 1, *flags, "--chat-template", "{{ messages[0].content }}") as server:
            for origin in (allowed, other):
                page = (
                    "--dump-dom",
                    "--virtual-time-budget=20000",
                    f"{origin}/#{server.http_port}",
                )
                command = [browser, *ALONE, f"--user-data-dir={tmp_path}", *page]
                subprocess.run(command, check=True, capture_output=True, timeout=TIMEOUT)
        site.shutdown()
    (first_id, message), (second_id, response) = site.results.get_nowait()
    assert (first_id, second_id) == ("a", "b")
    assert "event: message_stop" in message and "event: response.output_item.done" in response
    assert site.results.get_nowait() == ["TypeError: Failed to fetch"] * 2
