"""Records what the makers' own encoders make of generated conversations, for tests/text/chat.

    make_encoder_cases.py ENCODING_K3_PY ENCODING_DSV32_PY

Those programs are in the checkpoints of Moonshot's Kimi K3 and of DeepSeek-V3.2. The committed
cases came from their copies in the packages mlx-vlm 0.7.10 and mlx-lm 0.32.2. K3's ids are those
of `tiktoken`, over a vocabulary that is trained here. V3.2's passage on tools is replaced with the
stand-in of tests/text/chat/format.h.
"""

import copy
import json
import random
import runpy
import sys
from pathlib import Path
from typing import Any

import tiktoken
from tiktoken._educational import bpe_train

import kimi_vocabulary

Json = dict[str, Any]

DATA = Path(__file__).resolve().parents[1] / "data"
CASES = 24
WORDS = ["Hel", "lo", "Hello", " there", "\n", "  ", "東京", "é", '"', "&", "it's", "12345", "_"]
WORDS += ["<|open|>", "<|sep|>", "<|end_of_msg|>", "😀", "HTTPServer"]
VALUES: list[Any] = [None, True, 7, 1e-7, 2.0, [1, "é"], {"b": {}, "a": []}]


def text(draw: random.Random) -> str:
    return "".join(draw.choices(WORDS, k=draw.randint(1, 5)))


def tool(draw: random.Random) -> Json:
    schema = {"type": "object", "properties": {"z": {"minimum": 1e-6}, text(draw): {}, "a": {}}}
    function = {"name": text(draw), "parameters": schema, "description": text(draw)}
    return {"type": "function", "function": function}


def answer(draw: random.Random, calls: int) -> Json:
    message: Json = {"role": "assistant", "content": draw.choice(["", text(draw)])}
    message["reasoning_content"] = text(draw)
    for place in range(calls):
        keys = [text(draw) for _ in range(draw.randint(0, 3))]
        arguments = json.dumps({key: draw.choice([text(draw), *VALUES]) for key in keys})
        function = {"name": text(draw), "arguments": arguments}
        message.setdefault("tool_calls", []).append({"id": str(place), "function": function})
    return message


def conversation(draw: random.Random) -> Json:
    """One that both encoders take."""
    messages: list[Json] = [{"role": "system", "content": text(draw)}][: draw.randint(0, 1)]
    for turns_left in reversed(range(draw.randint(1, 2))):
        messages += [{"role": "user", "content": text(draw)} for _ in range(draw.choice([1, 1, 2]))]
        for _ in range(draw.randint(0, 2)):
            messages.append(answer(draw, draw.randint(1, 2)))
            for call in messages[-1]["tool_calls"]:
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": text(draw)})
        if turns_left and draw.random() < 0.8:
            messages.append(answer(draw, 0))
    return {
        "messages": messages,
        "tools": [tool(draw) for _ in range(draw.randint(0, 2))],
        "chat_template_kwargs": {"thinking": draw.random() < 0.7},
    }


def kimi_request(draw: random.Random) -> Json:
    request = conversation(draw)
    messages = request["messages"]
    for place, message in enumerate(messages):
        if draw.random() < 0.3:
            message["content"] = [{"type": "text", "text": text(draw)} for _ in range(3)]
        if draw.random() < 0.2:
            message["name"] = text(draw)
        if "tool_calls" in message and draw.random() < 0.2:
            message["tool_calls"][0]["function"]["arguments"] = '{"cut": '
        if message.get("tool_call_id") == "1" and draw.random() < 0.5:
            messages[place - 1], messages[place] = message, messages[place - 1]
        if "tool_call_id" in message and draw.random() < 0.1:
            del message["tool_call_id"]
    if draw.random() < 0.2:
        messages.append({"role": "system", "content": "", "tools": [tool(draw)]})
    schemas = [{"type": "object"}, tool(draw)["function"]["parameters"]]
    extras: list[Json] = [{}, {"tool_choice": "required"}, {"add_generation_prompt": False}]
    extras += [{"response_schema": schema} for schema in schemas]
    effort = draw.choice([None, "low", "high", "max"])
    return request | draw.choice(extras) | {"reasoning_effort": effort}


def kimi_segments(encoder: Json, request: Json) -> list[Any]:
    schema = request.get("response_schema")
    form: Json | None = None
    if schema == {"type": "object"}:
        form = {"type": "json_object"}
    elif schema:
        form = {"type": "json_schema", "json_schema": {"schema": schema}}
    segments = encoder["build_chat_segments"](
        request["messages"],
        request["tools"],
        add_generation_prompt=request.get("add_generation_prompt", True),
        thinking=request["chat_template_kwargs"]["thinking"],
        thinking_effort=request["reasoning_effort"] or "max",
        tool_choice=request.get("tool_choice"),
        response_format=form,
    )
    return list(segments)


def kimi_ids(encoding: tiktoken.Encoding, segments: list[Any]) -> list[int]:
    ids: list[int] = []
    for segment in segments:
        if segment.allow_special:
            ids.append(encoding.encode_single_token(segment.text))
        else:
            ids += encoding.encode_ordinary(segment.text)
    return ids


def v32_prompt(encoder: Json, request: Json) -> str:
    messages = copy.deepcopy(request["messages"])
    if messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": ""})
    messages[0]["tools"] = request["tools"]
    mode = "thinking" if request["chat_template_kwargs"]["thinking"] else "chat"
    return str(encoder["encode_messages"](messages, thinking_mode=mode))


def record(name: str, cases: list[Json]) -> None:
    lines = [json.dumps(case, ensure_ascii=False, separators=(",", ":")) + "\n" for case in cases]
    (DATA / name).write_text("".join(lines))


def main(kimi_file: str, v32_file: str) -> None:
    draw = random.Random(0)
    kimi = runpy.run_path(kimi_file)
    requests = [kimi_request(draw) for _ in range(CASES)]
    prompts = [kimi_segments(kimi, request) for request in requests]
    # Trained across the segments' ends, so that ignoring those gives other ids.
    sample = "".join(segment.text for segments in prompts for segment in segments)
    ranks = bpe_train(sample, 640, r" ?\w+| ?[^\s\w]+\w*|\s+", visualise=None)
    encoding = kimi_vocabulary.save(DATA / "tokenizer/kimi", ranks)
    cases = zip(requests, prompts, strict=True)
    record("chat/kimi_k3.jsonl", [case | {"ids": kimi_ids(encoding, it)} for case, it in cases])
    texts = [" ".join(text(draw) for _ in range(8)) for _ in range(CASES)]
    record(
        "tokenizer/kimi/cases.jsonl",
        [{"text": each, "ids": encoding.encode(each, allowed_special="all")} for each in texts],
    )

    v32 = runpy.run_path(v32_file)
    v32["encode_messages"].__globals__["TOOLS_SYSTEM_TEMPLATE"] = (
        "{{tools {dsml_token}}}{tool_schemas}."
    )
    requests = [conversation(draw) for _ in range(CASES)]
    record("chat/deepseek_v32.jsonl", [it | {"prompt": v32_prompt(v32, it)} for it in requests])


if __name__ == "__main__":
    main(*sys.argv[1:])
