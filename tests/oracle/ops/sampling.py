"""Sampling, from transformers' logits processors. Ringlet's noise is its own, so a case gives each
token's probability, and not the token that is sampled."""

from dataclasses import dataclass
from typing import Any

import torch
from transformers import (
    LogitsProcessorList,
    MinLengthLogitsProcessor,
    MinPLogitsWarper,
    RepetitionPenaltyLogitsProcessor,
    SequenceBiasLogitsProcessor,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

from ops.operands import Cases, Tensor, int32, uniform

VOCABULARY = 200
SHARES = (0, 128, 128, VOCABULARY)  # The edges of three ranks' shares. The middle one has none.
TOP_LOGPROBS = 5


@dataclass(frozen=True)
class Sampling:
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    min_length: int = 0
    biased: bool = False
    offset: float = 0.0  # Added to the model's logits.


def _request(sampling: Sampling) -> dict[str, Any]:
    """The likeliest tokens are the ones that have been seen, are biased or stop the sequence."""
    logits = uniform(1, VOCABULARY, reach=3).pow(3) / 3 + sampling.offset
    best = logits[0].argsort(descending=True)
    prompt, output = best[[1, 3, 150]], best[[0, 3, 0, 5, 0]]
    history, stop = torch.cat((prompt, output))[None], int(best[2])
    bias = {int(best[4]): -1.5, int(best[5]): 2.25, int(best[60]): 7.0} if sampling.biased else {}
    counts = output.bincount(minlength=VOCABULARY)

    processors = LogitsProcessorList()
    if bias:
        processors.append(SequenceBiasLogitsProcessor({(t,): b for t, b in bias.items()}))
    processors.append(RepetitionPenaltyLogitsProcessor(sampling.repetition_penalty))
    processors.append(MinLengthLogitsProcessor(sampling.min_length, stop))
    processed = processors(history, logits)
    # transformers lacks these two. They are as OpenAI's API defines them.
    processed = processed - sampling.frequency_penalty * counts
    processed = processed - sampling.presence_penalty * (counts > 0)

    def lowest(scores: Tensor) -> Tensor:
        return processed[scores.isfinite()].min()

    scores = TopKLogitsWarper(1)(history, processed)
    cutoff = torch.tensor(-torch.inf)
    if sampling.temperature > 0:
        scores = TemperatureLogitsWarper(sampling.temperature)(history, processed)
        if sampling.top_k:
            cutoff = lowest(scores := TopKLogitsWarper(sampling.top_k)(history, scores))
        if sampling.top_p < 1:
            cutoff = lowest(scores := TopPLogitsWarper(sampling.top_p)(history, scores))
        scores = MinPLogitsWarper(sampling.min_p)(history, scores)

    tokens = torch.arange(VOCABULARY)
    logprobs = logits[0].double().log_softmax(-1).float()
    tops = [
        logprobs.masked_fill((tokens < begin) | (tokens >= end), -torch.inf).topk(TOP_LOGPROBS)
        for begin, end in zip(SHARES, SHARES[1:], strict=False)
    ]
    settings = {name: float(value) for name, value in vars(sampling).items() if name != "offset"}
    return settings | {
        "logits": logits[0],
        "length": int32(history.shape[1]),
        "bias": torch.tensor([bias.get(token, 0.0) for token in range(VOCABULARY)]),
        "output_counts": int32(counts),
        "in_prompt": torch.isin(tokens, prompt).to(torch.uint8),
        "stop": int32(stop),
        "target": int32(best[77]),
        "largest": processed.max(),
        "cutoff": cutoff,  # The lowest processed logit that top-k and top-p keep.
        "probabilities": scores[0].softmax(-1),
        "logprobs": logprobs,
        "top_tokens": int32(torch.stack([t.indices.where(t.values.isfinite(), -1) for t in tops])),
    }


def _batch(samples: int, *requests: Sampling) -> dict[str, Any]:
    each = [_request(sampling) for sampling in requests]
    stacked = {name: torch.stack([torch.as_tensor(r[name]) for r in each]) for name in each[0]}
    return stacked | {"shares": int32(SHARES), "samples": samples}


def sample() -> Cases:
    penalties: dict[str, Any] = {"repetition_penalty": 1.3, "min_length": 9, "biased": True}
    penalties |= {"presence_penalty": 0.4, "frequency_penalty": 0.3}
    filters = _batch(
        2,
        Sampling(temperature=0),
        Sampling(temperature=0, **penalties),
        Sampling(top_k=1, presence_penalty=3, min_length=8),
        Sampling(1.5, top_k=40, offset=-30),
        Sampling(0.8, top_p=0.9, offset=100),
        Sampling(2.0, top_k=9, repetition_penalty=1.1, offset=-12),
        Sampling(1.2, top_k=30, top_p=0.8, **penalties),
    )
    yield "Sampling/filters", filters
    distributions = _batch(
        400,
        Sampling(0.4, top_k=5),
        Sampling(0.7, min_p=0.3, **penalties),
        Sampling(1.6, top_k=12, top_p=0.7, min_p=0.2),
    )
    probabilities = distributions["probabilities"]
    assert 400 * probabilities[probabilities > 0].min() > 10, "A kept token might not be sampled."
    yield "Sampling/distributions", distributions


MAKERS = (sample,)
