"""Times two servers in alternation, so that a drifting machine slows both alike."""

import statistics
from collections.abc import Callable

from support.cluster import Server


def compare(
    name: str, base: Server, rival: Server, rounds: int, measure: Callable[[Server, int], float]
) -> None:
    """Prints a table's row: each one's median, and the median and range of the rounds' ratios."""
    pairs = []
    for number in range(rounds):
        order = (base, rival) if number % 2 else (rival, base)
        figures = {server.port: measure(server, number) for server in order}
        pairs.append((figures[base.port], figures[rival.port]))
    ratios = [theirs / ours for ours, theirs in pairs]
    medians = " | ".join(f"{statistics.median(each):.1f}" for each in zip(*pairs, strict=True))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"| {name} | {medians} | {statistics.median(ratios):.3f} ({spread}) |", flush=True)
