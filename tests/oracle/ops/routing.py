"""Routing, from each family's own router."""

from types import SimpleNamespace
from typing import Any

import torch
from transformers.models.deepseek_v3.modeling_deepseek_v3 import DeepseekV3TopkRouter
from transformers.models.deepseek_v4.modeling_deepseek_v4 import (
    DeepseekV4HashRouter,
    DeepseekV4TopKRouter,
)
from transformers.models.minimax_m2.modeling_minimax_m2 import MiniMaxM2TopKRouter
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeTopKRouter

from ops.operands import Cases, Tensor, int32, token_rows, uniform

ROWS, EXPERTS, TOP_K, VOCABULARY = 9, 40, 3, 11
SOFTMAX, SIGMOID, SQRT_SOFTPLUS = 1, 2, 3  # As in Router::Score.


def _grouped(weights: Tensor, experts: Tensor, shared: bool) -> dict[str, Tensor]:
    """The assignments by expert, and within each by row."""
    if shared:
        weights = torch.cat((weights, torch.ones(ROWS, 1)), 1)
        experts = torch.cat((experts, torch.full((ROWS, 1), EXPERTS)), 1)
    ordered, order = experts.flatten().sort(stable=True)
    counts = ordered.bincount(minlength=EXPERTS + shared)
    return {
        "experts": int32(ordered),
        "assigned_rows": int32(order // experts.shape[1]),
        "weights": weights.flatten()[order],
        "offsets": int32(torch.cat((counts.new_zeros(1), counts.cumsum(0)))),
        "totals": counts[:EXPERTS],
    }


def _routed(kind: Any, score: int, shared: bool = False, **settings: Any) -> dict[str, Any]:
    defaults = {"norm_topk_prob": True, "routed_scaling_factor": 1.0, "n_group": 1, "topk_group": 1}
    config = SimpleNamespace(
        num_experts_per_tok=TOP_K,
        num_experts=EXPERTS,
        num_local_experts=EXPERTS,
        hidden_size=EXPERTS,
        vocab_size=VOCABULARY,
        scoring_func="sqrtsoftplus",
        **defaults | settings,
    )
    router = kind(config).requires_grad_(False)
    router.weight.copy_(torch.eye(EXPERTS))  # Its input is then its logits.
    logits, tokens = uniform(ROWS, EXPERTS, reach=4), torch.randint(VOCABULARY, (ROWS,))
    bias, table, arguments = torch.empty(0), torch.empty(0), []
    if kind is DeepseekV4HashRouter:
        table = router.tid2eid = torch.rand(VOCABULARY, EXPERTS).argsort()[:, :TOP_K]
        arguments = [tokens]
    elif score != SOFTMAX:
        bias = router.e_score_correction_bias = uniform(EXPERTS, reach=0.3)
        arguments = [bias] if kind is MiniMaxM2TopKRouter else []
    _, weights, experts = router(logits, *arguments)
    return _grouped(weights, experts, shared) | {
        "logits": logits,
        "bias": bias,
        "table": int32(table),
        "rows": token_rows(0, torch.arange(ROWS), tokens),
        "score": score,
        "top_k": TOP_K,
        "normalise": config.norm_topk_prob,
        "scale": config.routed_scaling_factor,
        "groups": config.n_group,
        "kept_groups": config.topk_group,
        "shared_expert": shared,
    }


def route() -> Cases:
    groups = {"n_group": 8, "topk_group": 2, "routed_scaling_factor": 2.5}
    yield "Route/qwen3_moe", _routed(Qwen3MoeTopKRouter, SOFTMAX)
    yield "Route/qwen3_moe_unnormalised", _routed(Qwen3MoeTopKRouter, SOFTMAX, norm_topk_prob=False)
    yield "Route/minimax_m2", _routed(MiniMaxM2TopKRouter, SIGMOID)
    yield "Route/deepseek_v3", _routed(DeepseekV3TopkRouter, SIGMOID, True, **groups)
    unnormalised = _routed(DeepseekV3TopkRouter, SIGMOID, True, norm_topk_prob=False, **groups)
    yield "Route/deepseek_v3_unnormalised", unnormalised
    for name, kind in (("v4", DeepseekV4TopKRouter), ("v4_hash", DeepseekV4HashRouter)):
        yield (
            f"Route/deepseek_{name}",
            _routed(kind, SQRT_SOFTPLUS, True, routed_scaling_factor=1.5),
        )


MAKERS = (route,)
