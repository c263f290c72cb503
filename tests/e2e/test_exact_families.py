"""Recurrent states, indexers and MTP's cache go through all that a sequence can meet, in exact
mode. exact_test has every count of ranks; these are real clusters."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import web
from support.cluster import serve
from support.streams import Streams
from support.synthetic import synthesize

MTP = {"method": "mtp"}
NGRAM = {"method": "ngram", "prompt_lookup_min": 1}
DRAFTERS = {
    "tiny-glm-flash": MTP,
    "tiny-glm": MTP,
    "tiny-deepseek-v32": NGRAM,
    "tiny-qwen35": NGRAM,
    "tiny-qwen35-moe": MTP,
    "tiny-qwen4": MTP,
    "tiny-kimi-k3": NGRAM,
    "tiny-deepseek-v4-mtp": MTP,
}
PROMPT = [7 * i % 1000 for i in range(150)]
BODY = {"max_tokens": 60, "logprobs": 1, "ignore_eos": True, "temperature": 4}
# In the heat some of MTP's drafts are accepted. Prompt lookup needs few tokens to choose from.
REPEATING = {"logit_bias": {"300": 40, "900": 40}}
SETTINGS = ("--exact", "--max-model-len", 256)


def text_hash(server, text):
    return json.loads(server.run("perplexity", text, "--json").stdout)["logprobs_hash"]


@pytest.mark.parametrize("preset", DRAFTERS)
def test_one_answer_with_drafts_cached_prefixes_preemption_and_a_killed_worker(preset, tmp_path):
    model = synthesize(tmp_path / "model", preset=preset, form="bf16" if "qwen" in preset else "")
    text = tmp_path / "text"
    text.write_text("The same bits on any number of nodes. " * 8)
    asked = BODY | (REPEATING if DRAFTERS[preset] == NGRAM else {})

    def answer(server, seed=1, prompt=PROMPT):
        body = asked | {"prompt": prompt, "seed": seed}
        return web.fetch(server, "/v1/completions", body)["choices"]

    crowd = [(seed, [seed] * 60) for seed in range(2, 14)]
    with serve(model, 1, *SETTINGS, "--no-enable-prefix-caching") as server:
        alone, digest = answer(server), text_hash(server, text)
        crowds = [answer(server, *each) for each in crowd]

    drafts = ("--speculative-config", json.dumps(DRAFTERS[preset]))
    tight = ("--max-num-batched-tokens", 45, "--kv-cache-tokens", 1024)
    with serve(model, 2, *SETTINGS, *drafts, *tight) as server, ThreadPoolExecutor(12) as pool:
        assert list(pool.map(lambda each: answer(server, *each), crowd)) == crowds
        assert web.metrics(server)["num_preemptions_total"] > 0

    with serve(model, 3, *SETTINGS, *drafts, "--kv-cache-tokens", 65536) as server:
        assert [answer(server), answer(server)] == [alone, alone]
        metrics = web.metrics(server)
        assert metrics["prefix_cache_hits_total"] >= 128
        accepted = metrics["spec_decode_num_accepted_tokens_total"]
        assert 0 < accepted < metrics["spec_decode_num_draft_tokens_total"]
        assert text_hash(server, text) == digest

        streams = Streams(server)
        with streams.running():
            os.kill(server.status()["workers"][1]["pid"], signal.SIGKILL)
            server.wait_for_status(lambda s: s["epoch"] > 1 and s["state"] == "serving")
            streams.wait_for_answers()
        assert answer(server) == alone
