"""What agents need of a server, with their own clients."""

import json
import os
import subprocess
import sys

from structured_clients import OFFLINE
from support import web
from support.cases import GRANITE
from support.cluster import TIMEOUT, serve

WEATHER = {
    "name": "get_current_weather",
    "description": "Get the current weather in a city",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string", "description": "The name of the city"}},
        "required": ["city"],
    },
}


def test_granite_completes_a_tool_loop(pull):
    messages = [{"role": "user", "content": "What is the current weather in Boston?"}]
    with serve(pull(GRANITE), 1, "--max-model-len", 1024) as server, web.client(server) as client:
        ask = {"model": client.models.list().data[0].id, "temperature": 0, "max_tokens": 100}
        ask["tools"] = [{"type": "function", "function": WEATHER}]
        first = client.chat.completions.create(messages=messages, **ask).choices[0]
        assert first.finish_reason == "tool_calls", first
        (call,) = first.message.tool_calls
        assert call.function.name == WEATHER["name"]
        assert json.loads(call.function.arguments) == {"city": "Boston"}

        result = json.dumps({"temperature_celsius": 17, "sky": "foggy"})
        messages += [first.message, {"role": "tool", "tool_call_id": call.id, "content": result}]
        second = client.chat.completions.create(messages=messages, **ask).choices[0]
    print(first.message, second.message, sep="\n")
    assert second.finish_reason == "stop", second
    assert "17" in second.message.content and "fog" in second.message.content


LITELLM = """
import sys

def stay_on_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise OSError(f"This test does not call {arguments[0]}.")

sys.addaudithook(stay_on_loopback)
import litellm

for provider in ("openai", "hosted_vllm", "deepseek"):
    for stream in (False, True):
        try:
            litellm.completion(
                model=f"{provider}/m", api_base=sys.argv[1], api_key="unused", stream=stream,
                messages=[{"role": "user", "content": "Too long. " * 300}], max_retries=0)
        except Exception as error:
            print("raised", type(error).__name__)
"""


def test_litellm_knows_a_full_context(model):
    """In a process of its own, which is told to fetch nothing."""
    with serve(model, 1, "--max-model-len", 256, "--served-model-name", "m") as server:
        command = [sys.executable, "-c", LITELLM, f"http://127.0.0.1:{server.http_port}/v1"]
        result = subprocess.run(
            command, env=os.environ | OFFLINE, capture_output=True, text=True, timeout=TIMEOUT
        )
    raised = [line for line in result.stdout.splitlines() if line.startswith("raised")]
    assert raised == ["raised ContextWindowExceededError"] * 6, result.stdout + result.stderr
