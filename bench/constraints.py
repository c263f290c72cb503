"""Measures what a constraint costs on bench-moe with V4.1's vocabulary, and what compiling does."""

import argparse
import contextlib
import json
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from support import tensors, web
from support.cluster import Server, build_folder, serve
from support.deepseek import v41_tokenizer
from support.synthetic import edit_config, synthesize

VOCABULARY = 129280
TOKENS = 48
FLAGS = ("--threads", 1, "--max-model-len", 4096, "--decode-burst", 0)


def make_model(folder: Path) -> Path:
    """The rows of the embedding and the head are repeated to the vocabulary's length."""
    if folder.exists():
        return folder
    synthesize(folder, preset="bench-moe")
    before = json.loads((folder / "config.json").read_text())["vocab_size"]
    for file in folder.glob("*.safetensors"):
        stored = tensors.load(file)
        for name, tensor in stored.items():
            if "embed_tokens" in name or "lm_head" in name:
                rows = np.frombuffer(tensor.data, np.uint8).reshape(tensor.shape[0], -1)
                count = len(rows) * VOCABULARY // before  # Scales have a row for each block.
                data = rows[np.arange(count) % len(rows)].tobytes()
                stored[name] = tensors.Tensor(tensor.dtype, [count, *tensor.shape[1:]], data)
        tensors.save(file, stored)
    (folder / "tokenizer.json").write_bytes(v41_tokenizer())
    edit_config(folder, vocab_size=VOCABULARY)
    return folder


def arrivals(server: Server, **fields: object) -> list[float]:
    body = {"prompt": "Go", "max_tokens": TOKENS, "stream": True, "return_token_ids": True}
    with web.send(server.http_port, "/v1/completions", body | fields) as response:
        return [time.perf_counter() for _ in web.events(response)]


def gaps(times: list[float]) -> list[float]:
    return [1000 * (later - earlier) for earlier, later in pairwise(times)]


def record(count: int, salt: str = "") -> dict[str, Any]:
    kinds: list[dict[str, Any]] = [
        {"type": "integer", "minimum": 0, "maximum": 999},
        {"enum": ["open", "closed"]},
        {"type": "string", "format": "date"},
        {"type": "array", "items": {"type": "boolean"}, "maxItems": 2},
    ]
    properties = {f"field_{salt}{i}": kinds[i % len(kinds)] for i in range(count)}
    return {"type": "object", "properties": properties, "required": list(properties)}


def measure_steps(server: Server, base: Server | None, rounds: int) -> None:
    schemas: dict[str, dict[str, Any]] = {
        "Inside a string": {"type": "string"},
        "Inside a string of at most 100": {"type": "array", "items": {"maxLength": 100}},
        "Inside a string of at most 5,000": {"type": "string", "maxLength": 5000},
        "Keys, numbers and dates": record(40),
    }
    cases: dict[str, tuple[Server, dict[str, Any]]] = {"No constraint": (server, {})}
    cases["No constraint, again"] = (server, {})
    if base:
        cases["No constraint, BASE"] = (base, {})
    for name, schema in schemas.items():
        cases[name] = (server, {"guided_json": {"minItems": 99} | schema})
    times: dict[str, list[float]] = {name: [] for name in cases}
    for seed in range(rounds):
        for name, (where, fields) in cases.items():
            times[name] += gaps(arrivals(where, seed=seed, temperature=1, **fields))
    plain = times["No constraint"]
    print("| Steps | Count | Median, ms | Ratio | Ratio of means |\n|---|---|---|---|---|")
    for name, steps in times.items():
        median, mean = statistics.median(steps), statistics.mean(steps)
        ratios = f"{median / statistics.median(plain):.3f} | {mean / statistics.mean(plain):.3f}"
        print(f"| {name} | {len(steps)} | {median:.2f} | {ratios} |")


def measure_compiling(server: Server) -> None:
    large = record(1000, "x")
    large["properties"]["text"] = {"type": "string", "maxLength": 250}
    print("\n| Schema | First token alone, s | Beside a stream, s | Its longest gap, ms | Median |")
    print("|---|---|---|---|---|")
    for name, schema in {
        "10 fields": record(10, "x"),
        "1,000 fields, and 250 characters": large,
    }.items():

        def first_token(salt: str, schema: dict[str, Any] = schema) -> tuple[float, float]:
            begin = time.perf_counter()
            fresh = schema | {"required": [*schema["required"], salt]}
            return begin, arrivals(server, guided_json=fresh, max_tokens=1)[0]

        begin, end = first_token("a")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(time.sleep, 1)
            beside = pool.submit(first_token, "b")
            body = {"prompt": "Go", "max_tokens": None, "ignore_eos": True, "stream": True}
            times = []
            with web.send(server.http_port, "/v1/completions", body | {"logprobs": 0}) as stream:
                for _ in web.events(stream):
                    times.append(time.perf_counter())
                    if beside.done():
                        break
        start, stop = beside.result()
        during = gaps([each for each in times if each > start])
        figures = f"{stop - start:.2f} | {max(during):.0f} | {statistics.median(during):.0f}"
        print(f"| {name} | {end - begin:.2f} | {figures} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", nargs="?", help="another build folder")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--workers", type=int, default=2, help="each has one thread")
    arguments = parser.parse_args()
    model = make_model(build_folder() / "bench-moe-v41-vocabulary")
    with contextlib.ExitStack() as stack:
        server, base = stack.enter_context(serve(model, arguments.workers, *FLAGS)), None
        if arguments.base:
            os.environ["RINGLET_BUILD"] = arguments.base
            base = stack.enter_context(serve(model, arguments.workers, *FLAGS))
        measure_steps(server, base, arguments.rounds)
        measure_compiling(server)


if __name__ == "__main__":
    main()
