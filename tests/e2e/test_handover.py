"""Where every rank has the same KV cache, a replacement worker is given it."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import web
from support.cluster import sanitized, serve, wait_until
from support.synthetic import VOCABULARY, edit_config, synthesize


def kill_under_a_conversation(folder, preset, length, *flags):
    """Returns the tokens that were recomputed, and the log."""
    model = synthesize(folder, preset=preset)
    edit_config(model, max_position_embeddings=32768)
    prompt = [(i * i * 31 + i // 7) % VOCABULARY for i in range(length)]
    body = {"prompt": prompt, "max_tokens": 400, "seed": 1, "logprobs": 0, "ignore_eos": True}
    settings = ("--exact", "--max-model-len", length + 512, *flags)
    with serve(model, 1, *settings) as server:
        wanted = web.fetch(server, "/v1/completions", body)["choices"]
    with serve(model, 3, *settings, "--decode-burst", 0) as server, ThreadPoolExecutor(1) as pool:
        victim = server.status()["workers"][1]["pid"]
        with web.send(server.http_port, "/v1/completions", body | {"max_tokens": 1}) as response:
            response.read()
        reply = pool.submit(web.fetch, server, "/v1/completions", body)
        wait_until(lambda: web.metrics(server)["generation_tokens_total"] > 20, lambda: "No tokens")
        os.kill(victim, signal.SIGKILL)
        assert reply.result()["choices"] == wanted
        metrics = web.metrics(server)
        assert metrics["epochs_total"] > 1
        return metrics["recomputed_tokens_total"], server.process.stderr


@pytest.mark.parametrize(
    ("preset", "length", "flags"),
    [
        ("tiny-deepseek-v41", 2_000 if sanitized() else 20_000, ()),
        ("tiny-deepseek-v4", 2_000, ("--transport", "tcp")),
        ("tiny-glm", 2_000, ("--speculative-config", '{"method": "mtp"}')),
    ],
)
def test_a_killed_worker_costs_no_prefill_and_no_bit(preset, length, flags, tmp_path):
    recomputed, log = kill_under_a_conversation(tmp_path, preset, length, *flags)
    print(f"{recomputed:.0f} tokens were recomputed")
    assert recomputed < 0.05 * length
    assert len(re.findall(r"Rank \d took .* of KV cache from rank", log)) == 1


@pytest.mark.parametrize("preset", ["tiny-moe", "tiny-glm-flash"])
def test_a_cache_that_is_sharded_is_recomputed(preset, tmp_path):
    recomputed, log = kill_under_a_conversation(tmp_path, preset, 600)
    assert recomputed >= 600 and "of KV cache from rank" not in log
