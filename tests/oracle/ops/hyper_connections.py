"""Hyper-connections, from DeepSeek-V4's own modules, and Engram's gate."""

import inspect
from types import SimpleNamespace
from typing import Any

import torch
from torch.nn.functional import rms_norm
from transformers.models.deepseek_v4.modeling_deepseek_v4 import (
    DeepseekV4DecoderLayer,
    DeepseekV4HyperConnection,
    DeepseekV4HyperHead,
    DeepseekV4RMSNorm,
)

from ops.operands import EPSILON, Cases, Tensor, filled, uniform

ROWS, HIDDEN = 7, 21
HC_EPSILON = 3e-3
NONE = torch.empty(ROWS, 0)


def _residual(copies: int) -> Tensor:
    """[1, rows, copies, hidden]. Its last channels are a unit matrix, so that those of a weighted
    sum of the copies are the weights, which the modules do not return."""
    residual = uniform(1, ROWS, copies, HIDDEN)
    residual[..., -copies:] = torch.eye(copies)
    return residual


def _through_attention(connection: Any, norm: Any, residual: Tensor, update: Tensor) -> Tensor:
    """The residual in the middle of a decoder layer whose attention gives `update`."""
    seen = []

    def watch(middle: Tensor) -> Any:
        seen.append(middle)
        return connection(middle)

    layer = SimpleNamespace(
        attn_hc=connection,
        input_layernorm=norm,
        self_attn=lambda **_: (update, None),
        ffn_hc=watch,
        post_attention_layernorm=norm,
        mlp=lambda x, **_: x,
    )
    inspect.unwrap(DeepseekV4DecoderLayer.forward)(layer, residual)
    return seen[0]


def _matrix(rows: Tensor) -> Tensor:
    return rows.reshape(ROWS, -1)


def sublayers() -> Cases:
    # After two of Sinkhorn's iterations, one more or less still shows.
    for copies, iterations in ((4, 20), (3, 2)):
        name = f"{copies}_copies"
        config = SimpleNamespace(
            hc_mult=copies,
            hidden_size=HIDDEN,
            hc_sinkhorn_iters=iterations,
            hc_eps=HC_EPSILON,
            rms_norm_eps=EPSILON,
        )
        residual, update = _residual(copies), uniform(1, ROWS, HIDDEN)
        connection = filled(DeepseekV4HyperConnection(config), 0.7)
        head = filled(DeepseekV4HyperHead(config), 0.7)
        norm = filled(DeepseekV4RMSNorm(HIDDEN, EPSILON))
        post, mix, collapsed = connection(residual)
        coefficients = torch.cat([_matrix(c) for c in (collapsed[..., -copies:], post, mix)], 1)
        head_coefficients = _matrix(head(residual)[..., -copies:])
        given: dict[str, Any] = {"residual": _matrix(residual)}

        settings: dict[str, Any] = given | {"hc_mult": copies, "iterations": iterations}
        settings |= {"epsilon": HC_EPSILON, "norm_epsilon": EPSILON}
        for kind, module, expected in (
            ("sublayer", connection, coefficients),
            ("head", head, head_coefficients),
        ):
            weights = dict(zip(("function", "base", "scale"), module.parameters(), strict=True))
            yield f"HcCoefficients/{kind}_{name}", settings | weights | {"coefficients": expected}

        settings = given | {"norm": norm.weight, "epsilon": EPSILON}
        for kind, used, total in (
            ("sublayer", coefficients, collapsed),
            ("head", head_coefficients, head(residual)),
            ("first", NONE, residual[:, :, 0]),
        ):
            yield f"HcPre/{kind}_{name}", settings | {"coefficients": used, "y": norm(total)[0]}

        settings = given | {"update": update[0]}
        for kind, used, mixed in (
            ("sublayer", coefficients, _through_attention(connection, norm, residual, update)),
            ("embedding", NONE, update.unsqueeze(2).expand(-1, -1, copies, -1)),
        ):
            yield f"HcPost/{kind}_{name}", settings | {"coefficients": used, "y": _matrix(mixed)}

        before = uniform(ROWS, HIDDEN + 5)
        y = before.slice_scatter(residual[0].mean(1), 1, 2, 2 + HIDDEN)
        settings = given | {"hidden": HIDDEN, "first_column": 2}
        yield f"HcMean/{name}", settings | {"before": before, "y": y}


def engram_gate() -> Cases:
    """transformers has no Engram. This is DeepSeek-V4.1's formula, in torch's functions."""
    copies = 3
    residual, memory = uniform(ROWS, copies, HIDDEN), uniform(ROWS, copies + 1, HIDDEN)
    residual[1] *= 0.02
    memory[2, :copies] *= 0.02
    query_weight, key_weight = uniform(2, copies, HIDDEN, reach=2)
    query = rms_norm(residual.double(), [HIDDEN], eps=EPSILON) * query_weight
    key = rms_norm(memory[:, :copies].double(), [HIDDEN], eps=EPSILON) * key_weight
    match = torch.linalg.vecdot(query, key) / HIDDEN**0.5
    assert match.abs().min() > 0.01, "Near zero the square root magnifies rounding."
    gate = match.abs().sqrt().copysign(match).sigmoid()
    fields = {
        "residual": _matrix(residual),
        "memory": _matrix(memory),
        "query_weight": query_weight,
        "key_weight": key_weight,
        "epsilon": EPSILON,
        "y": _matrix(residual + gate[..., None] * memory[:, copies:]).float(),
    }
    yield "EngramGate/three_copies", fields


MAKERS = (sublayers, engram_gate)
