"""What it means for Ringlet to agree with transformers."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from statistics import median

from support.cases import GRANITE, LARGE_FAMILIES, Case, Completion
from support.cluster import Server, serve
from support.in_process import InProcessServer, serve_in_process

WORLD_SIZES = (1, 2, 3, 4, 5, 8)
CONTEXT = ("--max-model-len", 512)


@dataclass(frozen=True)
class Precision:
    name: str
    flags: tuple[str, ...]
    median_error: float
    p95_error: float
    largest_error: float
    differing_tokens: float  # The most, as a share of the greedy tokens.
    tie_margin: float  # A greedy run may part from the oracle's where its margin is under this,
    tie_lead: float  # or where a choice that may decide the token leads by less than this.

    def __str__(self) -> str:
        return self.name


# docs/measurements.md has the figures that these bounds come from, and their margins.
# The KV cache is named so that DeepSeek-V4 leaves out its own roundings, as transformers does.
DEFAULT = Precision(
    "default",
    ("--kv-cache-dtype", "bf16"),
    median_error=0.02,
    p95_error=0.07,
    largest_error=1,
    differing_tokens=0.1,
    tie_margin=0.1,
    tie_lead=2**-6,  # Two of BF16's steps, in a score of the order of one.
)
FLOAT32 = Precision(
    "float32",
    ("--dtype", "float32", "--kv-cache-dtype", "f32"),
    median_error=0.0005,
    p95_error=0.0005,
    largest_error=0.005,
    differing_tokens=0.05,
    tie_margin=0.005,
    tie_lead=0,
)
PRECISIONS = (DEFAULT, FLOAT32)


def bounds_for(precision: Precision, model: str) -> Precision:
    """Rounding can send a token to another expert, which in these models moves it a long way."""
    if precision != DEFAULT or model not in (*LARGE_FAMILIES, GRANITE):
        return precision
    return replace(DEFAULT, p95_error=0.4, largest_error=4, differing_tokens=0.2, tie_margin=0.25)


def serve_at(
    precision: Precision, model: Path, workers: int, *flags: object
) -> AbstractContextManager[Server]:
    return serve(model, workers, *CONTEXT, *precision.flags, *flags)


def in_process_at(
    precision: Precision, model: Path, workers: int, *flags: object
) -> AbstractContextManager[InProcessServer]:
    return serve_in_process(model, workers, *CONTEXT, *precision.flags, *flags)


def complete(
    server: Server | InProcessServer, prompt: list[int], length: int, **sampling: object
) -> Completion:
    report = server.generate(
        prompt, max_tokens=length, ignore_eos=True, prompt_logprobs=True, **sampling
    )
    assert report["prompt_token_ids"] == prompt
    assert len(report["token_ids"]) == length
    return Completion(**{each.name: report[each.name] for each in fields(Completion)})


def follow(server: Server | InProcessServer, case: Case) -> Completion:
    """The greedy token at each of the case's positions. After one that is not the oracle's,
    decoding goes on from the oracle's, so that a near tie does not hide all that follows."""
    length = len(case.token_ids)
    first = complete(server, case.prompt_token_ids, length, temperature=0)
    tokens, logprobs = list(first.token_ids), list(first.logprobs)
    for done in range(1, length):
        if tokens[done - 1] != case.token_ids[done - 1]:
            prompt = case.prompt_token_ids + case.token_ids[:done]
            rest = complete(server, prompt, length - done, temperature=0)
            tokens[done:], logprobs[done:] = rest.token_ids, rest.logprobs
    return replace(first, token_ids=tokens, logprobs=logprobs)


@dataclass
class Comparison:
    """Absolute errors in log-probability. Decoding counts wherever the tokens agree."""

    prompt_errors: list[float] = field(default_factory=list)
    decode_errors: list[float] = field(default_factory=list)
    divergences: list[tuple[float, float]] = field(default_factory=list)  # Margin and lead.
    tokens_decoded: int = 0

    def __str__(self) -> str:
        return "; ".join(
            f"{phase} median {median(errors):.2g}, 95th percentile {_p95(errors):.2g}, "
            f"largest {max(errors):.2g} of {len(errors)}"
            for phase, errors in self._errors_by_phase().items()
        )

    def problems(self, precision: Precision) -> list[str]:
        found = []
        for phase, errors in self._errors_by_phase().items():
            if median(errors) >= precision.median_error:
                found.append(f"{phase} median error is {median(errors):.2g}")
            if _p95(errors) >= precision.p95_error:
                found.append(f"{phase} 95th percentile of the error is {_p95(errors):.2g}")
            if max(errors) >= precision.largest_error:
                found.append(f"{phase} largest error is {max(errors):.2g}")
        found += [
            f"left the oracle's tokens where its margin is {margin:.2g}"
            for margin, lead in self.divergences
            if margin >= precision.tie_margin and lead >= precision.tie_lead
        ]
        if len(self.divergences) > precision.differing_tokens * self.tokens_decoded:
            found.append(f"{len(self.divergences)} of {self.tokens_decoded} tokens differ")
        return found

    def _errors_by_phase(self) -> dict[str, list[float]]:
        phases = {"prompt": self.prompt_errors, "decode": self.decode_errors}
        return {phase: errors for phase, errors in phases.items() if errors}


def compare(completions: Sequence[Completion], cases: Sequence[Case]) -> Comparison:
    """Each token of a completion must have been decoded after the case's earlier tokens."""
    comparison = Comparison()
    for got, case in zip(completions, cases, strict=True):
        comparison.prompt_errors += absolute_errors(got.prompt_logprobs, case.prompt_logprobs)
        comparison.tokens_decoded += len(case.token_ids)
        for step, error in enumerate(absolute_errors(got.logprobs, case.logprobs)):
            if got.token_ids[step] != case.token_ids[step]:
                lead = case.leads[step] if case.leads else math.inf
                comparison.divergences.append((case.margins[step], lead))
            else:
                comparison.decode_errors.append(error)
    return comparison


def _p95(errors: list[float]) -> float:
    return sorted(errors)[math.ceil(0.95 * len(errors)) - 1]


def absolute_errors(got: list[float], expected: list[float]) -> list[float]:
    """A NaN would pass every bound, so it counts as an infinite error."""
    pairs = zip(got, expected, strict=True)
    return [abs(a - b) if math.isfinite(a) else math.inf for a, b in pairs]
