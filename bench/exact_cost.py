"""Measures what --exact costs in decode, in prefill and on the wire."""

import argparse
import random
import time

from rivals import compare
from support import web
from support.cluster import Server, serve

PROMPT_TOKENS = 512
DECODE_TOKENS = 64
HEARTBEATS_SECONDS = 1.2  # Workers report their links' bytes twice a second.


def random_prompt(seed: int, tokens: int) -> list[int]:
    return random.Random(seed).choices(range(1000), k=tokens)


def decode(server: Server, seed: int) -> float:
    options = {"max_tokens": DECODE_TOKENS, "seed": seed, "ignore_eos": True}
    return float(server.generate(random_prompt(seed, 8), **options)["decode_tokens_per_second"])


def prefill(server: Server, seed: int) -> float:
    report = server.generate(random_prompt(seed, PROMPT_TOKENS), max_tokens=1)
    return PROMPT_TOKENS / float(report["seconds_to_first_token"])


def sent_bytes(server: Server) -> float:
    time.sleep(HEARTBEATS_SECONDS)
    return sum(count for name, count in web.metrics(server).items() if "link_sent_bytes" in name)


def kib_a_token(server: Server, seed: int) -> float:
    before = sent_bytes(server)
    prefill(server, seed)
    return (sent_bytes(server) - before) / PROMPT_TOKENS / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()

    flags = ("--threads", 1, "--no-enable-prefix-caching", "--max-model-len", 1024)
    with (
        serve(arguments.model, 2, *flags) as plain,
        serve(arguments.model, 2, *flags, "--exact") as exact,
    ):
        print("| Measure | Default | Exact | Ratio |\n|---|---|---|---|")
        compare("Decode, tokens/s", plain, exact, arguments.rounds, decode)
        compare("Prefill, tokens/s", plain, exact, (arguments.rounds + 2) // 3, prefill)
        compare("Sent by both ranks, KiB a token", plain, exact, 1, kib_a_token)


if __name__ == "__main__":
    main()
