"""Times rivals in alternation, so that a drifting machine slows all alike."""

import random
import statistics
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from support.cluster import Server

PROMPT_TOKENS = 512
SHORT_PROMPT_TOKENS = 8
DECODE_TOKENS = 64

Measure = Callable[[int], float]  # Takes the number of the round.


def alternate(measures: Mapping[str, Measure], rounds: int) -> dict[str, list[float]]:
    figures: dict[str, list[float]] = {name: [] for name in measures}
    for number in range(rounds):
        for name in list(measures)[:: 1 if number % 2 else -1]:
            figures[name].append(measures[name](number))
    return figures


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median and the range."""
    median, least, most = statistics.median(values), min(values), max(values)
    return f"{median:.{digits}f} ({least:.{digits}f} to {most:.{digits}f})"


def ratios(these: Sequence[float], those: Sequence[float]) -> list[float]:
    return [this / that for this, that in zip(these, those, strict=True)]


def compare(
    name: str, base: Server, rival: Server, rounds: int, measure: Callable[[Server, int], float]
) -> None:
    """Prints a table's row: each one's median, and the median and range of the rounds' ratios."""
    both = {"base": partial(measure, base), "rival": partial(measure, rival)}
    ours, theirs = alternate(both, rounds).values()
    medians = f"{statistics.median(ours):.1f} | {statistics.median(theirs):.1f}"
    print(f"| {name} | {medians} | {spread(ratios(theirs, ours), 3)} |", flush=True)


def random_prompt(seed: int, tokens: int) -> list[int]:
    return random.Random(seed).choices(range(1000), k=tokens)


def decode(server: Server, seed: int) -> float:
    options = {"max_tokens": DECODE_TOKENS, "seed": seed, "ignore_eos": True}
    report = server.generate(random_prompt(seed, SHORT_PROMPT_TOKENS), **options)
    return float(report["decode_tokens_per_second"])


def prefill(server: Server, seed: int) -> float:
    report = server.generate(random_prompt(seed, PROMPT_TOKENS), max_tokens=1)
    return PROMPT_TOKENS / float(report["seconds_to_first_token"])
