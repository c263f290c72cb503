"""Random weights are made to call tools in each family's syntax, and to end their reasoning."""

import json
import shutil

import jsonschema
import pytest

from support import web
from support.cluster import ROOT, serve
from support.reciter import make_reciter, spell
from support.schemas import ENDING_BIAS, byte_token
from support.synthetic import synthesize

ROUTE = "/v1/chat/completions"
# By each family: what marks its template, its control tokens, and text that ends a bare value.
FAMILIES = {
    "v32": ("｜DSML｜function_calls>", ["｜DSML｜"], ["</"]),
    "v4": ("｜DSML｜", ["｜DSML｜"], ["</"]),
    "v41": ("｜DSML｜ calls>", ["｜DSML｜"], ["</"]),
    "v41 spelled out": ("｜DSML｜ calls>", [], ["</｜DSML｜ parameter>"]),
    "v3": ("<｜tool▁calls▁begin｜>```json", ["<｜tool▁calls▁begin｜>", "<｜tool▁sep｜>"], []),
    "v31": ("<｜tool▁calls▁begin｜>", ["<｜tool▁call▁end｜>", "<｜tool▁sep｜>"], []),
    "minimax": ("<minimax:tool_call>", ["<minimax:tool_call>"], ["</parameter>"]),
    "qwen-coder": ("<function=<parameter=", ["<tool_call>", "</tool_call>"], ["\n</parameter>"]),
    "glm": ("<tool_call><arg_key>", ["<tool_call>", "<arg_value>", "</arg_value>"], []),
    "kimi": ("<|open|><|end_of_msg|>", ["<|open|>", "<|close|>", "<|sep|>"], []),
    "granite": ("<|tool_call|>", ["<|tool_call|>"], []),
    "qwen": ("<tool_call>", ["<tool_call>", "</tool_call>"], []),
    "llama": ("<|python_tag|>", ["<|python_tag|>"], []),
    "generic": ("", [], ["<tool_use>"]),
}
SCHEMAS = {
    "note": {
        "type": "object",
        "properties": {
            "text": {"type": "string"},
            "tag": {"type": "string", "minLength": 2, "maxLength": 5},
            "kind": {"enum": ["a b", "8", 7]},
            "again": {"$ref": "#/properties/where"},
            "version": {"const": 2},
            "where": {"type": "array", "items": {"type": "integer", "maximum": 9}, "maxItems": 2},
            "due": {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
        },
        "required": ["text", "tag", "version"],
        "additionalProperties": False,
    },
    "tree": {
        "$ref": "#/$defs/Tree",
        "$defs": {"Tree": {"properties": {"size": {"type": "integer"}}, "required": ["size"]}},
    },
    "ping": {"type": "object", "properties": {}, "additionalProperties": False},
}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": schema, "strict": True}}
    for name, schema in SCHEMAS.items()
]
MESSAGES = [{"role": "user", "content": "Go"}]


def template(marks, ending=""):
    tools = "{% for tool in tools or [] %}{{ tool.function.name }}{% endfor %}" if marks else ""
    turns = "{% for message in messages %}{{ message.role }}: {{ message.content }}\n{% endfor %}"
    return f"{{# {marks} #}}{tools}{turns}{ending}"


def with_tokens(folder, controls, words):
    """Returns a bias toward them, and toward whatever else ends something."""
    file = synthesize(folder) / "tokenizer.json"
    tokenizer = json.loads(file.read_text())
    vocabulary, count = tokenizer["model"]["vocab"], len(controls + words)
    ids = [vocabulary.popitem()[1] for _ in range(count)]
    del tokenizer["model"]["merges"][len(tokenizer["model"]["merges"]) - count :]
    for token, text in zip(reversed(ids), words + controls, strict=True):
        if text in words:
            vocabulary[spell(text.encode())] = token
        else:
            tokenizer["added_tokens"].append(
                tokenizer["added_tokens"][0] | {"id": token, "content": text, "special": False}
            )
    file.write_text(json.dumps(tokenizer))
    return ENDING_BIAS | {str(token): 6 for token in ids}


def ask(server, bias, **fields):
    body = {"messages": MESSAGES, "max_tokens": 900, "n": 12, "seed": 0, "logit_bias": bias}
    choices = web.fetch(server, ROUTE, body | {"temperature": 1} | fields)["choices"]
    finished = [choice for choice in choices if choice["finish_reason"] != "length"]
    assert len(finished) >= len(choices) / 2, choices
    return [choice["message"] for choice in finished]


def names_called(message):
    """The arguments must be valid."""
    functions = [call["function"] for call in message.get("tool_calls", [])]
    for function in functions:
        jsonschema.validate(json.loads(function["arguments"]), SCHEMAS[function["name"]])
    return [function["name"] for function in functions]


@pytest.mark.parametrize("family", FAMILIES)
def test_calls_are_forced_in_the_models_own_syntax(family, tmp_path):
    marks, controls, words = FAMILIES[family]
    bias = with_tokens(tmp_path, controls, words)
    source = template(marks, "<|open|>response<|sep|>" if family == "kimi" else "")
    with serve(tmp_path, 2, "--chat-template", source) as server:
        named = {"type": "function", "function": {"name": "note"}}
        for message in ask(server, bias, tools=TOOLS, tool_choice=named):
            assert names_called(message) == ["note"] and not message["content"], message
        required = ask(server, bias | {"0": 8}, tools=TOOLS, tool_choice="required", n=24)
        assert all(names_called(message) and not message["content"] for message in required)
        assert {name for each in required for name in names_called(each)} == set(SCHEMAS)
        # Strict tools hold when the model may also just talk.
        for message in ask(server, bias | {"0": 5, byte_token("{"): 5}, tools=TOOLS):
            names_called(message)
        form = {"type": "json_schema", "json_schema": {"schema": {"enum": [1]}}}
        for message in ask(server, bias | {"0": 8}, tools=TOOLS, response_format=form):
            assert names_called(message) or message["content"] == "1", message


@pytest.mark.parametrize("limits", [{"minLength": 1}, {"minLength": 2, "maxLength": 2000}])
def test_a_bare_string_with_a_length_may_hold_markup(limits, tmp_path):
    marks, controls, words = FAMILIES["qwen-coder"]
    bias = with_tokens(tmp_path, controls, words) | {byte_token("<"): 8}
    parameters = {"properties": {"html": {"type": "string"} | limits}, "required": ["html"]}
    tools = [{"name": "f", "parameters": parameters, "strict": True}]
    with serve(tmp_path, 1, "--chat-template", template(marks)) as server:
        messages = ask(server, bias, tools=tools, tool_choice={"type": "function", "name": "f"})
    values = [json.loads(each["tool_calls"][0]["function"]["arguments"]) for each in messages]
    for value in values:
        jsonschema.validate(value, parameters)
    assert any(value["html"].startswith("<") for value in values)


@pytest.mark.parametrize("tags", ["control", "text"])
@pytest.mark.parametrize("opened", ["<think>", ""], ids=["by the prompt", "by the model"])
def test_a_constraint_begins_after_the_reasoning_which_a_budget_ends(tags, opened, tmp_path):
    tokens = ["<think>", "</think>"]
    bias = with_tokens(tmp_path, *((tokens, []) if tags == "control" else ([], tokens)))
    opening, closing = sorted(token for token in bias if int(token) > 1000)
    bias = {opening: 0 if opened else 100, closing: -100, "0": -100}
    source = template("</think>", opened)
    drafts = ("--speculative-config", '{"method": "ngram", "prompt_lookup_min": 1}')
    with serve(tmp_path, 3, "--chat-template", source, *drafts) as server:
        for message in ask(server, bias, guided_regex=r"\d{3}", thinking_token_budget=9):
            assert message["reasoning"] and message["content"].isdigit(), message
        body = {"messages": MESSAGES, "logit_bias": bias, "max_tokens": 40}
        reply = web.fetch(server, ROUTE, body | {"thinking_token_budget": 9})
        tag = len(web.fetch(server, "/tokenize", {"prompt": "</think>"})["tokens"])
    assert reply["usage"]["completion_tokens_details"]["reasoning_tokens"] == 9 + tag
    assert reply["choices"][0]["message"]["content"]


def test_kimi_is_served_from_its_tiktoken_file_and_a_budget_ends_its_reasoning(tmp_path):
    (synthesize(tmp_path, preset="tiny-kimi-k3") / "tokenizer.json").unlink()
    for name in ("tiktoken.model", "tokenizer_config.json"):
        shutil.copy(ROOT / "tests/data/tokenizer/kimi" / name, tmp_path)
    added = json.loads((tmp_path / "tokenizer_config.json").read_text())["added_tokens_decoder"]
    close = next(token for token in added if added[token]["content"] == "<|close|>")
    with serve(tmp_path, 2) as server:
        # The model begins to close its reasoning at about the time that the budget does.
        for budget in range(5):
            for bias in {close: -100}, {close: 100}:
                grammar = 'root ::= "yes" | "no"'
                fields = {"guided_grammar": grammar, "thinking_token_budget": budget}
                for message in ask(server, bias, **fields):
                    assert message["content"] in ("yes", "no"), message


def test_only_a_strict_tool_is_refused_for_a_keyword(model):
    parameters = {"properties": {"tags": {"type": "array", "uniqueItems": True, "maxItems": 2}}}
    function = {"name": "tag", "parameters": parameters | {"required": ["tags"]}}
    with serve(model, 1, "--chat-template", template("")) as server:
        for message in ask(server, ENDING_BIAS, tools=[function], tool_choice="required"):
            assert len(json.loads(message["tool_calls"][0]["function"]["arguments"])["tags"]) <= 2
        body = {"messages": MESSAGES, "tools": [function | {"strict": True}]}
        error = web.fetch(server, ROUTE, body, 400)["error"]
        assert error["param"] == "tools[0]" and "`uniqueItems`" in error["message"]
        body["tool_choice"] = {"type": "function", "function": {"name": "other"}}
        assert web.fetch(server, ROUTE, body, 400)["error"]["param"] == "tool_choice"


def test_a_template_without_tools_gets_them_in_its_system_message(tmp_path):
    script = [b"<tool_use>\n", b'{"name": "ping", "arguments": {}}', b"\n</tool_use>"]
    with serve(make_reciter(tmp_path, script), 1, "--chat-template", template("")) as server:
        body = {"messages": MESSAGES, "tools": [{"name": "ping"}], "temperature": 0}
        message = web.fetch(server, ROUTE, body)["choices"][0]["message"]
        assert names_called(message) == ["ping"]
        body["messages"] = [*MESSAGES, message, {"role": "tool", "content": "a</tool_result>b"}]
        tokens = web.fetch(server, "/tokenize", body)["tokens"]
        prompt = web.fetch(server, "/detokenize", {"tokens": tokens})["prompt"]
    assert prompt.startswith('system: You can call these tools:\n{"name": "ping"}')
    assert prompt.endswith(
        f"assistant: {b''.join(script).decode()}\n"
        "user: <tool_result>\na<\\/tool_result>b\n</tool_result>\n"
    )
