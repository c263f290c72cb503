"""/v1/messages and /v1/responses, through their makers' SDKs, and against those SDKs' types."""

import json
import signal

import anthropic
import openai
import pydantic
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from openai.types.responses import Response, ResponseStreamEvent

from support import web
from support.cluster import TIMEOUT, serve
from support.reciter import make_reciter

TEMPLATE = (
    "{# <tool_call> </think> #}{% for tool in tools or [] %}[{{ tool.function.name }}]{% endfor %}"
    "{% for m in messages %}{{ m.role }}({{ m.reasoning_content }}|{{ m.content }}"
    "{% for call in m.tool_calls or [] %}|{{ call.function.name }}{{ call.function.arguments | "
    "tojson }}{% endfor %}){% endfor %}"
)
SCRIPT = [
    *(b"<think>", b"Let me", b" look.", b"</think>", b"One ", "moment, café.".encode()),
    *(b"<tool_call>", b'{"name": "fs::read", "arguments": {"path"', b': "a"}}', b"</tool_call>"),
]
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
ASK = {"model": "m", "max_tokens": 99, "messages": [{"role": "user", "content": "Hi"}]}
ASK_TOOLS = ASK | {"tools": [{"name": "fs::read", "input_schema": SCHEMA}]}
FUNCTION = {"type": "function", "name": "read", "parameters": SCHEMA, "strict": False}
SPACE = {"type": "namespace", "name": "fs", "description": "Files", "tools": [FUNCTION]}
CREATE = {"model": "m", "input": "Hi", "tools": [SPACE]}
TURN = 'assistant(Let me look.|One moment, café.|fs::read{"path": "a"})'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = make_reciter(tmp_path_factory.mktemp("reciter"), SCRIPT)
    flags = ("--chat-template", TEMPLATE, "--served-model-name", "m", "--max-model-len", 512)
    with serve(model, 1, *flags) as running:
        yield running


@pytest.fixture
def claude(server):
    with claude_for(server) as client:
        yield client


def claude_for(server, key="unused"):
    return anthropic.Anthropic(
        base_url=f"http://127.0.0.1:{server.http_port}",
        api_key=key,
        max_retries=0,
        timeout=TIMEOUT,
        http_client=anthropic.DefaultHttpxClient(trust_env=False),
    )


def named_events(response):
    """Each is named for its type."""
    assert response.status == 200, response.read()
    for chunk in response.read().decode().split("\n\n")[:-1]:
        if not chunk.startswith(":"):
            name, data = chunk.split("\n")
            assert name == f"event: {json.loads(data.removeprefix('data: '))['type']}"
            yield data.removeprefix("data: ")


def typed_events(server, path, body, kind):
    adapter = pydantic.TypeAdapter(kind)
    with web.send(server.http_port, path, body | {"stream": True}) as response:
        return [adapter.validate_json(data, strict=True) for data in named_events(response)]


def length_of(server, prompt):
    return web.fetch(server, "/tokenize", {"prompt": prompt})["count"]


def test_a_message_whole_and_streamed(server, claude):
    whole = Message.model_validate(web.fetch(server, "/v1/messages?beta=true", ASK_TOOLS))
    with claude.messages.stream(**ASK_TOOLS) as stream:
        streamed = stream.get_final_message()
    for message in (whole, streamed):
        thinking, text, call = message.content
        assert (thinking.thinking, text.text) == ("Let me look.", "One moment, café.")
        assert (call.name, call.input, message.stop_reason) == (
            "fs::read",
            {"path": "a"},
            "tool_use",
        )
        assert message.usage.input_tokens == length_of(server, "[fs::read]user(|Hi)")
        assert message.usage.output_tokens == len(SCRIPT) + 1 and thinking.signature
    kinds = [
        each.type for each in typed_events(server, "/v1/messages", ASK_TOOLS, RawMessageStreamEvent)
    ]
    assert [kinds[0], *kinds[-2:]] == ["message_start", "message_delta", "message_stop"]
    assert kinds.count("content_block_start") == kinds.count("content_block_stop") == 3


def test_blocks_become_the_same_prompt_as_a_chat(server, claude):
    first = claude.messages.create(**ASK_TOOLS)
    result = {"type": "tool_result", "tool_use_id": first.content[-1].id, "is_error": True}
    rest = [
        result | {"content": [{"type": "text", "text": "gone"}]},
        {"type": "text", "text": "So?"},
    ]
    system = ["x-anthropic-billing-header: cch=123;", "Be brief. " * 9]
    request = {
        "model": "m",
        "system": [{"type": "text", "text": text} for text in system],
        "tools": ASK_TOOLS["tools"],
        "messages": [
            *ASK["messages"],
            {"role": "assistant", "content": first.content},
            {"role": "user", "content": rest},
        ],
    }
    prompt = f"[fs::read]system(|{system[1]})user(|Hi){TURN}tool(|Error:\ngone)user(|So?)"
    tokens = claude.messages.count_tokens(**request).input_tokens
    assert tokens == length_of(server, prompt)
    # The cache has a page of it only if it is that very prompt.
    web.fetch(server, "/v1/completions", {"prompt": prompt})
    usage = claude.messages.create(**request, max_tokens=1).usage
    assert (usage.input_tokens, usage.cache_read_input_tokens) == (tokens % 64, tokens // 64 * 64)


def test_how_a_message_ends(claude):
    stopped = claude.messages.create(**ASK, stop_sequences=["caf"])
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", "caf")
    cut = claude.messages.create(**ASK_TOOLS | {"max_tokens": 8})
    assert cut.stop_reason == "max_tokens" and "tool_use" not in {b.type for b in cut.content}
    budget = claude.messages.create(**ASK, thinking={"type": "enabled", "budget_tokens": 2})
    assert budget.content[0].thinking == "Let me"
    form = {"format": {"type": "json_schema", "schema": {"const": [1]}}}
    assert claude.messages.create(**ASK, output_config=form).content[-1].text == "[1]"


IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}


@pytest.mark.parametrize(
    ("fields", "kind", "saying"),
    [
        (
            {"tools": [{"type": "web_search_20250305", "name": "w"}]},
            "invalid_request",
            "web_search",
        ),
        ({"messages": [{"role": "user", "content": [IMAGE]}]}, "invalid_request", '"image"'),
        (
            {"messages": [{"role": "user", "content": "a" * 600}]},
            "invalid_request",
            "prompt is too long",
        ),
        ({"messages": []}, "invalid_request", "messages"),
        ({"model": "claude"}, "not_found", '"m"'),
    ],
)
def test_errors_have_anthropics_shape(claude, fields, kind, saying):
    for stream in (False, True):
        with pytest.raises(anthropic.APIStatusError) as raised:
            claude.messages.create(**ASK | fields, stream=stream)
        error = anthropic.types.ErrorResponse.model_validate(raised.value.body).error
        assert error.type == f"{kind}_error" and saying in error.message


def test_any_of_several_keys_in_either_header(model):
    with serve(model, 1, "--chat-template", TEMPLATE, "--api-key", "one", "two") as server:
        ask = ASK | {"model": "", "max_tokens": 1}
        with claude_for(server, "two") as client:
            assert client.messages.create(**ask).stop_reason == "max_tokens"
        with web.client(server) as client:
            assert client.with_options(api_key="one").models.list().data
        with claude_for(server) as client, pytest.raises(anthropic.AuthenticationError) as raised:
            client.messages.create(**ask)
    assert raised.value.body["error"]["type"] == "authentication_error"


def test_a_response_whole_and_streamed(server):
    whole = Response.model_validate(web.fetch(server, "/v1/responses", CREATE))
    events = typed_events(server, "/v1/responses", CREATE, ResponseStreamEvent)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [events[0].type, events[-1].type] == ["response.created", "response.completed"]
    done = [event.item for event in events if event.type == "response.output_item.done"]
    assert done == events[-1].response.output
    with web.client(server) as client, client.responses.stream(**CREATE) as stream:
        assembled = stream.get_final_response()
    for response in (whole, events[-1].response, assembled):
        reasoning, _, call = response.output
        assert (reasoning.content[0].text, response.output_text) == (
            "Let me look.",
            "One moment, café.",
        )
        assert (call.namespace, call.name, call.arguments) == ("fs", "read", '{"path": "a"}')
        assert response.usage.output_tokens_details.reasoning_tokens == 4
    cut = typed_events(
        server, "/v1/responses", CREATE | {"max_output_tokens": 5}, ResponseStreamEvent
    )
    assert cut[-1].response.incomplete_details.reason == "max_output_tokens"


def test_a_conversation_goes_on_from_its_items_or_from_the_store(server):
    with web.client(server) as client:
        first = client.responses.create(**CREATE, instructions="Only for this turn.")
        output = {
            "type": "function_call_output",
            "call_id": first.output[-1].call_id,
            "output": "ok",
        }
        items = [{"role": "user", "content": "Hi"}, *first.output, output]
        resent = client.responses.create(**CREATE | {"input": items}, store=False)
        chained = client.responses.create(
            **CREATE | {"input": [output]}, previous_response_id=first.id
        )
        expected = length_of(server, f"[fs::read]user(|Hi){TURN}tool(|ok)")
        assert resent.usage.input_tokens == chained.usage.input_tokens == expected
        assert client.responses.retrieve(first.id) == first
        client.responses.delete(first.id)
        for gone in (first, resent):
            with pytest.raises(openai.NotFoundError, match="previous_response_id"):
                client.responses.create(**CREATE, previous_response_id=gone.id)


def test_the_store_is_bounded(model):
    flags = ("--chat-template", TEMPLATE, "--request-memory", "16MiB")
    body = {"input": "Hi", "max_output_tokens": 1, "metadata": {"note": "x" * 30_000}}
    with serve(model, 1, *flags) as server:
        ids = [web.fetch(server, "/v1/responses", body)["id"] for _ in range(40)]
        web.fetch(server, f"/v1/responses/{ids[0]}", status=404)
        web.fetch(server, f"/v1/responses/{ids[-1]}")


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"tools": [{"type": "web_search"}]}, "tools[0].type"),
        ({"input": [{"type": "item_reference", "id": "x"}]}, "input[0].type"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_image"}]}]},
            "input[0].content[0].type",
        ),
        ({"background": True}, "background"),
        ({"truncation": "auto"}, "truncation"),
        ({"input": None}, "input"),
    ],
)
def test_what_responses_lacks_is_refused_by_name(server, fields, param):
    assert web.fetch(server, "/v1/responses", CREATE | fields, 400)["error"]["param"] == param


def test_a_stream_that_is_cut_short_ends_with_its_dialects_error(model):
    endless = {"stream": True, "ignore_eos": True}
    with (
        serve(model, 1, "--chat-template", TEMPLATE, "--drain-timeout", 0) as server,
        web.send(server.http_port, "/v1/messages", {"messages": ASK["messages"]} | endless) as one,
        web.send(server.http_port, "/v1/responses", {"input": "Hi"} | endless) as other,
    ):
        server.process.stop(signal.SIGTERM)
        *_, error = named_events(one)
        *_, failed = named_events(other)
    assert anthropic.types.ErrorResponse.model_validate_json(error).error.type == "overloaded_error"
    event = pydantic.TypeAdapter(ResponseStreamEvent).validate_json(failed)
    assert event.type == "response.failed" and "stopping" in event.response.error.message
