"""--trace, --decode-burst and the choice of CPU kernels. Speed itself is for bench/ to judge."""

import json
import re
from collections import Counter

import pytest

from support import web
from support.cluster import FREE_PORTS, assert_refused, run, serve
from support.traces import assert_whole_steps

LONG_ANSWER = {"max_tokens": 150, "ignore_eos": True, "seed": 5}


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_a_trace_has_every_step_of_every_rank(model, tmp_path, transport):
    file = tmp_path / "trace.json"
    with serve(model, 3, "--trace", file, "--transport", transport) as server:
        traced = server.generate([1, 2, 3], max_tokens=9, ignore_eos=True, seed=1)
        assert_whole_steps(file, ranks=3, steps=9)
    assert {event["cat"] for event in json.loads(file.read_text()) if "cat" in event} == {
        "step",
        "kernel",
        "collective",
        "wait",
    }
    with serve(model, 3, "--transport", transport) as server:
        plain = server.generate([1, 2, 3], max_tokens=9, ignore_eos=True, seed=1)
    assert traced["token_ids"] == plain["token_ids"]


def test_a_trace_that_cannot_be_written_is_refused(model, tmp_path):
    for path in (tmp_path, tmp_path / "missing/trace.json", "/dev/full"):
        assert_refused("serve", model, *FREE_PORTS, "--trace", path, saying="Give --trace another")


def test_bursts_change_no_answer(model, tmp_path):
    def answers(milliseconds):
        file = tmp_path / f"{milliseconds}.json"
        with serve(model, 2, "--decode-burst", milliseconds, "--trace", file) as server:
            sampled = server.generate([1, 2, 3], **LONG_ANSWER)
            body = {"prompt": [4, 5], "logprobs": 3, "presence_penalty": 1, **LONG_ANSWER}
            steered = web.fetch(server, "/v1/completions", body)["choices"]
            stop = {"stop_token_ids": [sampled["token_ids"][40]], "ignore_eos": False}
            stopped = web.fetch(
                server, "/v1/completions", LONG_ANSWER | stop | {"prompt": [1, 2, 3]}
            )
            server.wait_until_idle()
        passes = Counter(
            event["args"]["step"]
            for event in json.loads(file.read_text())
            if event.get("cat") == "step" and event["pid"] == 1
        )
        assert stopped["choices"][0]["finish_reason"] == "stop"
        return max(passes.values()), sampled["token_ids"], steered, stopped["choices"]

    single, burst = answers(0), answers(1000)
    assert single[0] == 1 < burst[0]
    assert single[1:] == burst[1:]


def test_the_cpu_kernels_can_be_named(model):
    with serve(model, 2, env={"RINGLET_CPU_KERNELS": "portable"}) as server:
        assert all("portable" in worker["device"] for worker in server.status()["workers"])
    result = run("serve", model, *FREE_PORTS, env={"RINGLET_CPU_KERNELS": "mmx"})
    assert result.returncode == 2
    assert re.search(r"RINGLET_CPU_KERNELS is 'mmx', and this CPU has .*portable", result.stderr)
