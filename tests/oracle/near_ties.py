"""How nearly transformers chose other experts, groups or cache entries than it did."""

import math
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from reference_model import ReferenceModel
from support.cases import Case

# Scores are of the order of one, and float32 arithmetic moves them by about 1e-6.
NEAR_TIE = 1e-5

Choice = tuple[int, int, int]  # Which call of top-k, the token, and the row of that token's.


def deciding_leads(reference: ReferenceModel, case: Case, under: float) -> list[float]:
    """For each greedy token, the least lead of a choice that may decide it. That is any choice at
    its own position, and an earlier one that leads by less than `under`, if transformers gives
    another token when the runner-up is taken."""
    tokens, answer = case.prompt_token_ids + case.token_ids[:-1], torch.tensor(case.token_ids)
    calls = _leads(reference, case)
    least = torch.cat(calls, dim=1).amin(1)[-len(answer) :]
    for call, leads in enumerate(calls):
        for token, row in (leads < under).nonzero().tolist():
            with _TopKWatcher(len(tokens), overturn=(call, token, row)):
                changed = reference.logits(tokens)[-len(answer) :].argmax(-1) != answer
            least[changed] = least[changed].minimum(leads[token, row])
    return [float(lead) for lead in least]


def closest_choice(model: Path, cases: list[Case]) -> float:
    """Infinite if the model chooses nothing."""
    reference = ReferenceModel(model)
    every = (float(leads.min()) for case in cases for leads in _leads(reference, case))
    return min(every, default=math.inf)


def _leads(reference: ReferenceModel, case: Case) -> list[Any]:
    """For each call of top-k, by token and row: the last score kept, less the first left out."""
    tokens = case.prompt_token_ids + case.token_ids[:-1]
    with _TopKWatcher(len(tokens)) as watcher:
        reference.logits(tokens)
    return list(watcher.leads)


class _TopKWatcher(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, tokens: int, overturn: Choice | None = None) -> None:
        super().__init__()
        self._tokens, self._overturn = tokens, overturn
        self.leads: list[Any] = []

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if function not in (torch.topk, torch.Tensor.topk):
            return result
        scores, kept = args[0], result.values.shape[-1]
        if not 0 < kept < scores.shape[-1]:
            return result
        rows = scores.reshape(self._tokens, -1, scores.shape[-1]).clone()
        ranked, order = rows.sort(descending=True)
        if self._overturn and self._overturn[0] == len(self.leads):
            _, token, row = self._overturn
            rows[token, row, order[token, row, kept - 1]] = -math.inf
            result = function(rows.reshape(scores.shape), *args[1:], **(kwargs or {}))
        # Two masked scores give NaN.
        self.leads.append((ranked[..., kept - 1] - ranked[..., kept]).nan_to_num(math.inf))
        return result
