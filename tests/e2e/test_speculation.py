"""Drafts bring an answer sooner, and never change it."""

import json

import pytest

from support import web
from support.cluster import assert_refused, run, serve
from support.synthetic import synthesize

FLAG = "--speculative-config"
NGRAM = '{"method": "ngram", "num_speculative_tokens": 6, "prompt_lookup_min": 1}'
DSPARK = '{"method": "dspark"}'
# The bias leaves so few tokens that they soon repeat.
BODY = {
    "prompt": "Say it again",
    "max_tokens": 90,
    "seed": 3,
    "logprobs": 2,
    "ignore_eos": True,
    "logit_bias": {"300": 40, "900": 40},
}
BODIES = [
    BODY | {"temperature": 0},
    BODY | {"temperature": 0.7, "top_p": 0.9, "n": 3},
    BODY | {"temperature": 2, "logit_bias": {}},
    BODY | {"temperature": 0, "frequency_penalty": 0.1},
]


@pytest.fixture(scope="module")
def dspark(tmp_path_factory):
    return synthesize(tmp_path_factory.mktemp("dspark"), preset="tiny-dspark")


def answers(server):
    replies = [web.fetch(server, "/v1/completions", body) for body in BODIES]
    return [(reply["choices"], reply["usage"]) for reply in replies]


@pytest.mark.parametrize(("folder", "config"), [("model", NGRAM), ("dspark", DSPARK)])
def test_a_drafted_stream_equals_the_plain_one(request, folder, config):
    folder = request.getfixturevalue(folder)
    with serve(folder, 1, "--exact") as server:
        plain = answers(server)
        assert web.metrics(server)["spec_decode_num_drafts_total"] == 0
    with serve(folder, 3, "--exact", FLAG, config) as server:
        assert answers(server) == plain
        with web.send(server.http_port, "/v1/completions", BODIES[0] | {"stream": True}) as reply:
            parts = [event["choices"][0] for event in web.events(reply)]
        whole = plain[0][0][0]
        assert "".join(part["text"] for part in parts) == whole["text"]
        for name, values in whole["logprobs"].items():
            assert [value for part in parts for value in part["logprobs"][name]] == values
        # On a busy machine one slow pass can make drafts look too dear for a few hundred steps.
        for _ in range(20):
            server.wait_until_idle()
            metrics = web.metrics(server)
            if metrics["spec_decode_num_accepted_tokens_total"] > 0:
                break
            assert answers(server) == plain
    accepted = metrics["spec_decode_num_accepted_tokens_total"]
    assert 0 < accepted < metrics["spec_decode_num_draft_tokens_total"]
    by_place = [count for name, count in sorted(metrics.items()) if "per_pos" in name]
    assert sum(by_place) == accepted
    assert metrics["spec_decode_num_drafts_total"] >= by_place[0] >= by_place[-1]


def test_a_stop_string_among_accepted_drafts_ends_the_text_there(model):
    body = BODY | {"temperature": 0, "logit_bias": {"300": 100}, "max_tokens": 40}
    with serve(model, 2, FLAG, NGRAM) as server:
        piece = web.fetch(server, "/detokenize", {"tokens": [300]})["prompt"]
        for count in (12, 13, 14):
            stop = {"stop": piece * count, "include_stop_str_in_output": True}
            reply = web.fetch(server, "/v1/completions", body | stop)
            assert reply["choices"][0]["text"] == piece * count
            assert reply["usage"]["completion_tokens"] == count
        assert web.metrics(server)["spec_decode_num_accepted_tokens_total"] > 18


def test_the_plan_counts_the_drafter_only_if_it_is_wanted(dspark):
    def weights(*flags):
        plan = json.loads(run("plan", dspark, "--workers", 3, "--json", *flags).stdout)
        return [rank["weight_bytes"] for rank in plan["ranks"]]

    assert weights(FLAG, NGRAM) == weights()
    assert all(a > b for a, b in zip(weights(FLAG, DSPARK), weights(), strict=True))


def test_a_config_file_may_give_it_as_a_map(model, tmp_path):
    file = tmp_path / "serve.yaml"
    file.write_text("speculative_config:\n  method: ngram\n  num_speculative_tokens: 2\n")
    with serve(model, 1, "--config", file) as server:
        assert sum("per_pos" in name for name in web.metrics(server)) == 2


@pytest.mark.parametrize(
    ("config", "saying"),
    [
        ("ngram", "not a JSON object"),
        ('{"method": "eagle"}', '"ngram", "mtp" or "dspark"'),
        ('{"method": "ngram", "num_speculative_tokens": 16}', "num_speculative_tokens.*1 to 15"),
        ('{"method": "ngram", "num_speculative_tokens": "3"}', "num_speculative_tokens"),
        ('{"method": "ngram", "prompt_lookup_max": 2, "prompt_lookup_min": 3}', "min.*1 to 2"),
        ('{"method": "ngram", "model": "other"}', '"model".*Leave it out'),
        (DSPARK, "no drafter for a qwen3_moe.*ngram"),
    ],
)
def test_a_bad_config_is_refused(model, config, saying):
    assert_refused("plan", model, FLAG, config, saying=saying)


def test_dspark_needs_a_drafter_and_makes_no_more_than_its_block(dspark, tmp_path):
    too_many = '{"method": "dspark", "num_speculative_tokens": 6}'
    with serve(dspark, 1, FLAG, too_many) as server:
        assert sum("per_pos" in name for name in web.metrics(server)) == 5
    assert_refused("plan", dspark, FLAG, DSPARK, "--max-num-batched-tokens", 4, saying="Raise it")
    without = synthesize(tmp_path, preset="tiny-deepseek-v41")
    assert_refused("plan", without, FLAG, DSPARK, saying="dspark_block_size.*has no drafter")
