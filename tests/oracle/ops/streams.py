"""Gated streams and output gates, from Qwen3.8-Flash-Next's own modules, and Kimi K3's mix."""

from types import SimpleNamespace

import torch
from torch.nn.functional import conv1d, pad, rms_norm, silu
from transformers.models.qwen4_exp.modeling_qwen4_exp import (
    Qwen4ExpTextGatedResidual,
    Qwen4ExpTextRMSNormGated,
)

from ops.operands import EPSILON, Cases, filled, int32, runs, uniform

ROWS, HIDDEN, STREAMS = 5, 21, 3


def gated_streams() -> Cases:
    config = SimpleNamespace(
        hc_count=STREAMS, hidden_size=HIDDEN, hc_lowrank=7, rms_norm_eps=EPSILON
    )
    module = filled(Qwen4ExpTextGatedResidual(config), 0.7)
    residual, update = uniform(ROWS, STREAMS * HIDDEN), uniform(ROWS, HIDDEN)
    residual[1] *= 0.02
    mixed, _, injected = module(residual)
    normed = module.hc_norm(residual)

    before = uniform(ROWS, STREAMS * HIDDEN + 5)
    norm = {"width": HIDDEN, "weight": 1 + module.hc_norm.weight, "epsilon": EPSILON}
    placed = {"first_column": 2, "before": before, "y": before.slice_scatter(normed, 1, 2, -3)}
    yield "NormStreams/three", {"x": residual} | norm | placed

    low = silu(module.input_mix_weight_down(normed) / STREAMS)
    yield "MixStreams/three", {"x": normed, "gates": module.input_mix_weight_up(low), "y": mixed}

    logits = pad(module.block_inject_weight(normed), (0, 2), value=9)
    yield "TakeColumns/scaled", {"x": logits, "scale": 1 / STREAMS, "y": logits[:, :-2] / STREAMS}

    y = residual + (injected[..., None] * update[:, None]).flatten(1)
    operands = {"residual": residual, "update": update, "gates": logits[:, :-2] / STREAMS}
    yield "AddToStreams/three", operands | {"y": y}


def gate_rows() -> Cases:
    x, logits = uniform(ROWS, HIDDEN), uniform(ROWS, 2 * HIDDEN, reach=4)
    x[1] *= 0.02
    operands, gate = {"x": x, "logits": logits, "epsilon": EPSILON}, logits[:, HIDDEN:]
    for name in ("silu", "sigmoid"):
        module = filled(Qwen4ExpTextRMSNormGated(HIDDEN, EPSILON, name))
        settings = {"silu": name == "silu", "norm": module.weight}
        yield f"GateRows/{name}", operands | settings | {"y": module(x, gate)}
    settings = {"silu": False, "norm": torch.empty(0)}
    yield "GateRows/no_norm", operands | settings | {"y": x * gate.sigmoid()}


def add_convolved() -> Cases:
    """One sequence in three steps, of which one is shorter than the filter's reach."""
    tokens, taps, dilation = 30, 4, 3
    x, before, weights = uniform(tokens, HIDDEN), uniform(tokens, HIDDEN), uniform(HIDDEN, 1, taps)
    padded = pad(x.T, ((taps - 1) * dilation, 0))
    y = before + silu(conv1d(padded, weights, dilation=dilation, groups=HIDDEN)).T
    operands = {"x": x, "weights": weights, "taps": taps, "dilation": dilation, "before": before}
    steps = {"rows": runs((1, 0, tokens)), "steps": int32([13, 2, 15])}
    yield "AddConvolved/dilated", operands | steps | {"y": y}


def mix_depths() -> Cases:
    """transformers has no Kimi K3. This is its formula, in torch's functions."""
    entry = 2
    for name, starts in (("starts", True), ("goes_on", False)):
        residual, update = uniform(ROWS, entry + 2, HIDDEN), uniform(ROWS, HIDDEN)
        residual[1] *= 0.02
        score_norm, projection, norm = uniform(3, HIDDEN)
        after = residual.clone()
        after[:, entry] = update if starts else residual[:, entry] + update
        entries = after[:, : entry + 1]
        odds = (rms_norm(entries, [HIDDEN], score_norm, EPSILON) @ projection).softmax(-1)
        y = rms_norm((odds[..., None] * entries).sum(1), [HIDDEN], norm, EPSILON)
        operands = {"residual": residual.flatten(1), "update": update, "entry": entry}
        weights = {"score_norm": score_norm, "projection": projection, "norm": norm}
        expected = {"after": after.flatten(1), "y": y}
        settings = {"starts": starts, "epsilon": EPSILON}
        yield f"MixDepths/{name}", operands | weights | settings | expected


MAKERS = (gated_streams, gate_rows, add_convolved, mix_depths)
