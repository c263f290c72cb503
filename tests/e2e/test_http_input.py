"""Bad HTTP requests get a 4xx in OpenAI's shape that names the field, and disturb nothing."""

import socket

import pytest

from support import web
from support.cluster import FREE_PORTS, Process, Server, assert_refused, serve
from support.synthetic import synthesize

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
GOOD = {"prompt": "a", "messages": [{"role": "user", "content": "a"}], "max_tokens": 2}
FORGERY = '\r\nX-Forged: 1\nringlet:forged{a="b"} 1'


@pytest.fixture(scope="module")
def server(model):
    with serve(model, 2, "--max-model-len", 256) as running:
        yield running
        assert web.fetch(running, TEXT, GOOD)["choices"]
        running.wait_until_idle()


def refusal(server, path, body, status=400):
    error = web.fetch(server, path, body, status)["error"]
    code = "context_length_exceeded" if "context length" in error["message"] else status
    assert (error["code"], error["type"]) == (code, "invalid_request_error")
    return error


@pytest.mark.parametrize(
    ("path", "change", "field"),
    [
        *((TEXT, {"prompt": bad}, "prompt") for bad in (None, "", [], 5, [1031], [1] * 256)),
        (TEXT, {"prompt": "\x01" * 256}, "prompt"),
        (TEXT, {"prompt": "a" * 10_000_000}, "prompt"),
        (TEXT, {"prompt": ["a"] * 257}, "prompt"),
        (TEXT, {"prompt": [[1], [2, -1]]}, "prompt[1][1]"),
        (TEXT, {"prompt": [1, "a"]}, "prompt[1]"),
        (TEXT, {"prompt": ["a"] * 200, "n": 2}, "n"),
        (TEXT, {"stop": ["a", 1]}, "stop[1]"),
        (TEXT, {"stream_options": {"include_usage": 1}}, "stream_options.include_usage"),
        (TEXT, {"logit_bias": {"1": "much"}}, "logit_bias.1"),
        (CHAT, {"messages": [{"role": "user", "content": "\x01" * 256}]}, "messages"),
        (CHAT, {"messages": [{"role": "user", "content": 5}]}, "messages[0].content"),
        (CHAT, {"max_tokens": 0, "stream": True}, "max_tokens"),
        ("/detokenize", {"tokens": [1031]}, "tokens"),
        ("/tokenize", {"messages": None, "prompt": {}}, "prompt"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_part_is_named(server, path, change, field):
    error = refusal(server, path, GOOD | change)
    assert error["param"] == field
    assert field in error["message"] and len(error["message"]) < 400


@pytest.mark.parametrize(
    ("path", "field", "values"),
    [
        (TEXT, "temperature", (-1, "hot", 1e300, True)),
        (TEXT, "top_p", (0, 1.5)),
        (TEXT, "top_k", (-2, 1.5, 2**40)),
        (TEXT, "min_p", (2,)),
        (TEXT, "n", (0, 257, [])),
        (TEXT, "seed", (0.5, 2**64, "1")),
        (TEXT, "max_tokens", (0, -1, 2**63)),
        (TEXT, "min_tokens", (-1, 3)),
        (TEXT, "presence_penalty", (2.5,)),
        (TEXT, "frequency_penalty", (-3,)),
        (TEXT, "repetition_penalty", (0,)),
        (TEXT, "logit_bias", ([1], {"x": 1}, {"1031": 1}, {"-1": 1}, {"1": 101})),
        (TEXT, "logit_bias", (dict.fromkeys(range(1025), 1),)),
        (TEXT, "stop", (5, "", ["a"] * 65, "a" * 1025)),
        (TEXT, "stop_token_ids", ([1031], 5)),
        (TEXT, "logprobs", (21, True)),
        (TEXT, "stream", ("yes",)),
        (TEXT, "model", (5,)),
        (TEXT, "request_id", ("a" * 257,)),
        (CHAT, "messages", (None, [], "Hello")),
        (CHAT, "max_completion_tokens", (0,)),
        (CHAT, "top_logprobs", (21, 1)),
        # What is known and not supported.
        (TEXT, "best_of", (2,)),
        (TEXT, "suffix", ("end",)),
        (CHAT, "add_special_tokens", (True,)),
        (CHAT, "thinking_token_budget", (-2,)),
        (CHAT, "echo", (True,)),
        (CHAT, "tool_choice", ("required", {"type": "function", "function": {"name": "f"}})),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_value_is_named(server, path, field, values):
    for value in values:
        error = refusal(server, path, GOOD | {field: value})
        assert error["param"] == field and error["message"].startswith(field), value


def test_options_that_ask_for_nothing_are_taken(server):
    idle = {"response_format": {"type": "text"}, "best_of": 1, "bad_words": [], "store": False}
    assert web.fetch(server, CHAT, GOOD | idle | {"seed": -1, "n": 1.0, "stop": []})["choices"]


@pytest.mark.parametrize(
    ("body", "field", "words"),
    [
        (b"", None, "not valid JSON"),
        (b"[1]", None, "Send an object"),
        (b'{"prompt": "a"} x', None, "not valid JSON"),
        (b'{"prompt": "a", "n": NaN}', "n", "not valid JSON"),
        (b'{"top_p": 1e999}', "top_p", "overflow"),
        (b'{"messages": [{}, {"content": "\xff"}]}', "messages[1].content", "UTF-8"),
        (b'{"prompt": "\\ud80"}', "prompt", "4 hex digits"),
        (b'{"tools": ' + b"[" * 1_000_000, "tools", "64 levels"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_malformed_body_is_refused(server, body, field, words):
    error = refusal(server, TEXT, body)
    assert error["param"] == field and words in error["message"]


def test_unknown_routes_methods_and_sizes(server):
    assert "/v1" in refusal(server, "/chat/completions", GOOD, 404)["message"]
    assert "POST" in refusal(server, CHAT, None, 405)["message"]
    with socket.create_connection(("127.0.0.1", server.http_port), 30) as raw:
        raw.sendall(b"POST /tokenize HTTP/1.1\r\nContent-Length: 16777217\r\n\r\n")
        assert raw.recv(4096).startswith(b"HTTP/1.1 413")


def test_a_users_text_reaches_no_header_label_or_log(server):
    for field in ("request_id", "model", "prompt", "user", "cache_salt", "temperature"):
        with web.send(server.http_port, TEXT, GOOD | {field: FORGERY}) as response:
            assert "forged" not in str(response.headers).lower()
            response.read()
    assert "forged" not in (web.fetch(server, "/metrics") + server.process.stderr).lower()


def test_a_server_without_a_ring_says_why(model):
    with Process("coordinator", model, *FREE_PORTS) as process:
        alone = Server(process, process.wait_for_port(), (), process.wait_for_http_port())
        assert "0 of 1 workers" in web.fetch(alone, "/health", status=503)["reason"]
        assert "not formed" in web.fetch(alone, TEXT, GOOD, 503)["error"]["message"]
        assert web.fetch(alone, "/tokenize", GOOD)["count"]
        assert web.metrics(alone)["serving"] == 0


def test_a_taken_port_or_a_bad_template_stops_the_start(model, server):
    taken = ("--grpc-port", 0, "--port", server.http_port)
    assert_refused("serve", model, *taken, saying=f"{server.http_port}.* --port")
    assert_refused("serve", model, *FREE_PORTS, "--chat-template", "{% if %}", saying="line 1")


def test_a_model_without_a_template_still_completes(tmp_path):
    (synthesize(tmp_path) / "chat_template.jinja").unlink()
    with serve(tmp_path, 1) as plain:
        assert "--chat-template" in refusal(plain, CHAT, GOOD)["message"]
        assert web.fetch(plain, TEXT, GOOD)["choices"]
    with serve(tmp_path, 1, "--chat-template", "<{{ messages[0].content }}>") as given:
        tokens = web.fetch(given, "/tokenize", GOOD)
        assert web.fetch(given, "/detokenize", tokens)["prompt"] == "<a>"
