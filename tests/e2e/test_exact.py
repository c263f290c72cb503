"""With --exact, nothing about the cluster changes a bit of an answer."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

from support import web
from support.cluster import FREE_PORTS, Process, Server, run, serve
from support.streams import Streams

PROMPT = [7 * i % 1000 for i in range(150)]


def answer(server, seed=1):
    got = server.generate(PROMPT, max_tokens=20, seed=seed, top_p=0.9, ignore_eos=True)
    return got["token_ids"], got["logprobs"]


def test_clusters_of_any_kind_give_one_answer_and_one_hash(model, tmp_path):
    text = tmp_path / "text"
    text.write_text("The same bits on any number of nodes. " * 10)
    answers, hashes = [], set()
    for workers, *flags in (
        (1,),
        (2, "--transport", "tcp", "--threads", 2),
        (3, "--expert-placement", "whole", "--max-num-batched-tokens", 17),
    ):
        with serve(model, workers, "--exact", *flags) as server, ThreadPoolExecutor(4) as pool:
            answers.append(answer(server))
            answers.append(next(pool.map(answer, [server] * 4, range(1, 5))))
            assert web.metrics(server)["prefix_cache_hits_total"] > 0
            hashes.add(json.loads(server.run("perplexity", text, "--json").stdout)["logprobs_hash"])
    assert answers == answers[:1] * 6
    assert len(hashes) == 1
    with serve(model, 3) as server:
        assert (
            json.loads(server.run("perplexity", text, "--json").stdout)["logprobs_hash"]
            not in hashes
        )


def test_streams_that_go_on_with_fewer_workers_are_unchanged(model):
    flags = ("--workers", 3, "--exact", "--replan-after", 0, *FREE_PORTS)
    with Process("coordinator", model, *flags) as coordinator:
        server = Server(
            coordinator, coordinator.wait_for_port(), (), coordinator.wait_for_http_port()
        )
        join = ("worker", "--join", f"127.0.0.1:{server.port}")
        with Process(*join) as first, Process(*join) as second, Process(*join):
            coordinator.wait_for_line("Ready")
            undisturbed = answer(server)
            streams = Streams(server)
            with streams.running():
                for left, victim in ((2, first), (1, second)):
                    os.kill(victim.pid, signal.SIGKILL)
                    server.wait_for_status(
                        lambda s, n=left: s["state"] == "serving" and len(s["workers"]) == n
                    )
                    streams.wait_for_answers()
            assert answer(server) == undisturbed


def test_qualify_prints_a_hash_for_each_model(tmp_path):
    file = tmp_path / "receipt.json"
    result = run("qualify", "--only", "exact", "--receipt", file)
    assert result.returncode == 0, result
    hashes = set(json.loads(file.read_text())["exact_hashes"].values())
    assert len(hashes) == 8
    assert all(f"hash {each}" in result.stdout for each in hashes)
