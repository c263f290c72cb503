"""Compares prompts with transformers' apply_chat_template, through the chat_probe program."""

import copy
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from support.cases import GRANITE, SMOLLM2

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests/data"
PROBE = ROOT / os.environ.get("RINGLET_BUILD", "build") / "tests/text/chat_probe"

PUBLISHED = {SMOLLM2: ["tools", "tool_calls"], GRANITE: ["tool_calls"], "Qwen/Qwen3-0.6B": []}
SHARED_TEMPLATES = ROOT.parent / "shared/field/templates"
TOKEN = r"<\|\w+\|>|<｜[^<>]+｜>|</?(?:minimax:)?tool_\w+>|\]~b\]"

PARAMETERS = {
    "type": "object",
    "properties": {
        "where": {"type": "string", "description": "Such as \"Zürich\" <or> '東京'"},
        "days": {"type": "array", "items": {"type": "number", "minimum": 1e-6, "maximum": 7.0}},
    },
    "required": ["where"],
    "additionalProperties": False,
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": text, "parameters": parameters}}
    for name, text, parameters in [
        ("weather", "Rain & shine\n😀", PARAMETERS),
        ("clock", "The time", {"type": "object", "properties": {}}),
    ]
]


def message(role, content, **more):
    return {"role": role, "content": content, **more}


def call(identifier, name, arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": identifier, "type": "function", "function": function}


CALLS = [
    call("call00001", "weather", {"where": ' 東京\n"', "days": [1.0, 2e22], "all": None}),
    call("call00002", "clock", {}),
]
DIALOGUE = [
    message("user", " Hello {{ there }}\n"),
    message("assistant", "Hi! ", reasoning_content="\nA greeting.\n"),
    message("user", "Weather in 東京?"),
    message("assistant", "", reasoning_content="Two tools.", tool_calls=CALLS),
    message("tool", "noon", tool_call_id="call00002"),
    message("tool", '{"rain": true}', tool_call_id="call00001"),
    message("assistant", "Once more.", tool_calls=CALLS[1:]),
    message("tool", "one", tool_call_id="call00002"),
    message("assistant", "It rains. ", reasoning_content="Done."),
    message("user", "Thanks 😀"),
]
OPTIONS = [
    {},
    {"add_generation_prompt": False},
    {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}},
    {"chat_template_kwargs": {"enable_thinking": True, "thinking": True}},
]


def requests():
    for system in [], [message("system", "Be brief.\n")]:
        for size, last in enumerate(DIALOGUE, start=1):
            continuing = [] if "tool_calls" in last else [{"continue_final_message": True}]
            for tools in None, TOOLS:
                for options in OPTIONS + continuing:
                    yield {"messages": system + DIALOGUE[:size], "tools": tools, **options}


def as_a_client_sends(request):
    """Arguments are text, absent content is null, and questions are lists of parts."""
    request = copy.deepcopy(request)
    for each in request["messages"]:
        if each["role"] == "user":
            each["content"] = [{"type": "text", "text": each["content"]}]
        if "tool_calls" in each:
            each["content"] = each["content"] or None
            each["tool_calls"] = [
                call(c["id"], c["function"]["name"], json.dumps(c["function"]["arguments"]))
                for c in each["tool_calls"]
            ]
    return request


def ours(folder, cases):
    lines = "".join(json.dumps(case) + "\n" for case in cases).encode()
    result = subprocess.run([PROBE, folder], input=lines, capture_output=True, check=True)
    return [json.loads(line) for line in result.stdout.splitlines()]


def theirs(tokenizer, request):
    continuing = request.get("continue_final_message", False)
    return tokenizer.apply_chat_template(
        request["messages"],
        tools=request["tools"],
        add_generation_prompt=request.get("add_generation_prompt", not continuing),
        continue_final_message=continuing,
        tokenize=False,
        **request.get("chat_template_kwargs", {}),
    )


def assert_same_prompts(folder, leaving_out=()):
    """`leaving_out` has the members that Ringlet rearranges or refuses for this template."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    cases = [
        case
        for case in requests()
        if not any(part.get(key) for part in (case, *case["messages"]) for key in leaving_out)
    ]
    assert cases
    for case, answer in zip(cases, ours(folder, map(as_a_client_sends, cases)), strict=True):
        prompt = theirs(tokenizer, case)
        switched_off = case.get("chat_template_kwargs", {}).get("thinking") is False
        if switched_off and prompt.endswith("<think>\n"):  # The template has no switch.
            prompt += "\n</think>\n\n"
        elif switched_off and prompt.endswith("<think>"):
            prompt += "</think>"
        ids = tokenizer.encode(prompt, add_special_tokens=False)
        assert answer == {"prompt": prompt, "ids": ids}, case


def save_tokenizer(folder, chat_template, **options):
    PreTrainedTokenizerFast(
        tokenizer_file=str(DATA / "tokenizer/minimax.json"),
        bos_token="]~!b[",
        eos_token="[e~[",
        additional_special_tokens=sorted(set(re.findall(TOKEN, str(chat_template)))),
        chat_template=chat_template,
    ).save_pretrained(folder, **options)


def style(name):
    return (DATA / f"chat/{name}_style.jinja").read_text()


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_templates(name):
    try:
        folder = Path(snapshot_download(name, allow_patterns=["*.json", "*.jinja"]))
    except OSError as error:
        pytest.skip(f"cannot download {name}: {error}")
    assert_same_prompts(folder, PUBLISHED[name])


@pytest.mark.parametrize("name", ["qwen3", "qwen38", "minimax", "glm53"])
def test_styles_of_template(name, tmp_path):
    save_tokenizer(tmp_path, style(name))
    assert_same_prompts(tmp_path)


@pytest.mark.skipif(not SHARED_TEMPLATES.exists(), reason=f"{SHARED_TEMPLATES} is absent")
def test_shared_templates(subtests, tmp_path):
    for path in SHARED_TEMPLATES.glob("*.jinja"):
        with subtests.test(path.stem):
            folder = tmp_path / path.stem
            save_tokenizer(folder, path.read_text())
            drops = {"ibm": ["tool_calls"], "meta": ["tool_calls"]}
            drops |= {"deepseek": ["tools"]}
            assert_same_prompts(folder, drops.get(path.stem.split("-")[0], []))


@pytest.mark.parametrize("as_files", [False, True])
def test_named_templates(as_files, tmp_path):
    templates = {"default": style("qwen3"), "tool_use": style("minimax")}
    save_tokenizer(tmp_path, templates, save_jinja_files=as_files)
    assert (tmp_path / "chat_template.jinja").exists() == as_files
    assert_same_prompts(tmp_path)
