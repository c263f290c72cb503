"""Measures prompt lookup where it should help, and where it should do no harm."""

import argparse
import json
from functools import partial

from rivals import compare
from support.cases import SMOLLM2
from support.cluster import Server, serve

PASSAGE = (
    "The harbour at Marrow Point was built in three stages. The first wall, of loose granite, was "
    "finished in the spring and gave shelter to a dozen fishing boats. A storm took half of it "
    "away two winters later, and the town voted to rebuild it in cut stone. The second wall still "
    "stands. The last stage added a lighthouse, a customs shed and a slipway, and it was paid for "
    "by a tax on salted herring. Today the harbour is used mostly by pleasure boats, although a "
    "few families still go out for crab and lobster in the summer months."
)
REWRITES = (
    f"Rewrite this passage, changing Marrow Point to Gull Bay and nothing else.\n\n{PASSAGE}",
    f"Correct the spelling in this passage, and give the whole of it.\n\n{PASSAGE}",
    f"Rewrite this passage with American spelling.\n\n{PASSAGE}",
)
PROSE = (
    "Write a story about a clockmaker who loses her shop.",
    "Explain why the sky is blue, at length.",
    "Describe a long walk through a city at night.",
)


def speed(questions: tuple[str, ...], temperature: float, server: Server, number: int) -> float:
    question = questions[number % len(questions)]
    prompt = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
    report = server.generate(prompt, max_tokens=128, temperature=temperature, seed=number)
    return float(report["decode_tokens_per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--config", default=json.dumps({"method": "ngram"}))
    arguments = parser.parse_args()

    flags = ("--threads", 1, "--max-model-len", 1024)
    with (
        serve(SMOLLM2, 2, *flags) as plain,
        serve(SMOLLM2, 2, *flags, "--speculative-config", arguments.config) as drafted,
    ):
        print("| Task | Plain, tokens/s | Drafted | Ratio |\n|---|---|---|---|")
        for name, questions, temperature in (
            ("Rewriting a passage, greedy", REWRITES, 0),
            ("Free prose, greedy", PROSE, 0),
            ("Free prose, at temperature 0.8", PROSE, 0.8),
        ):
            compare(name, plain, drafted, arguments.rounds, partial(speed, questions, temperature))


if __name__ == "__main__":
    main()
