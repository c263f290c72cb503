"""Measures what --exact costs in decode, in prefill and on the wire."""

import argparse
import time

from rivals import PROMPT_TOKENS, compare, decode, prefill
from support import web
from support.cluster import Server, serve

HEARTBEATS_SECONDS = 1.2  # Workers report their links' bytes twice a second.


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
