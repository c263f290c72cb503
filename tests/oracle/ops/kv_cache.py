"""What fills the KV cache of DeepSeek's models."""

from types import SimpleNamespace

import torch
from transformers.models.deepseek_v4.modeling_deepseek_v4 import (
    DeepseekV4RMSNorm,
    DeepseekV4RotaryEmbedding,
    apply_rotary_pos_emb,
    compress_kv,
)

from ops.kv_rows import RowFormat
from ops.operands import EPSILON, Cases, Tensor, filled, int32, runs, token_rows, uniform

PAGE_TOKENS = 64
FORMATS = {
    "bf16": RowFormat(21, dtype=torch.bfloat16),
    "f16": RowFormat(21, dtype=torch.float16),
    "e4m3": RowFormat(88, 80, "e4m3", 64, torch.bfloat16),  # Its last block is short.
    "e2m1": RowFormat(64, 64, "e2m1"),
    "fine_e2m1": RowFormat(48, 48, "fine_e2m1", 16),
}


def quantize_rows() -> Cases:
    for name, form in FORMATS.items():
        x = uniform(6, form.width) * torch.tensor([[1], [0], [3e-6], [900], [1], [1]])
        # Ties, in blocks whose largest value is just the largest code.
        top, step = (448, 1) if form.code == "e4m3" else (6, 0.25)
        x[4:] = torch.randint(-24, 25, (2, form.width)) * step
        x[4:, :: form.block] = top
        x[5, 0] = top * (1 + 2**-20)  # And one that is just over it.
        packed, y = form.quantize(x)
        yield f"QuantizeRows/{name}", {"format": form.fields(), "x": x, "packed": packed}
        yield f"DequantizeRows/{name}", {"format": form.fields(), "packed": packed, "y": y}


def _hadamard(size: int) -> Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix / size**0.5


def _rotary(channels: int, scale: float) -> DeepseekV4RotaryEmbedding:
    rope = {"main": {"rope_type": "default", "rope_theta": 1e4}}
    rotary = DeepseekV4RotaryEmbedding(
        SimpleNamespace(max_position_embeddings=4096, head_dim=channels, rope_parameters=rope)
    )
    rotary.main_inv_freq = rotary.main_inv_freq.bfloat16().float() / 3  # As in `rope_cos_sin`.
    rotary.main_attention_scaling = scale
    return rotary


def _prepared(
    head_dim: int,
    normed: int = 0,
    weighted: bool = True,
    rope_scale: float = 1.0,
    position_offset: int = 0,
    inverse_rope: bool = False,
    hadamard: bool = False,
    rounding: RowFormat | None = None,
) -> dict[str, object]:
    positions = torch.tensor([3, 4, 2047])
    x = uniform(3, 2, head_dim) * torch.tensor([1, 0.03, 1])[:, None, None]
    norm = DeepseekV4RMSNorm(normed, EPSILON).requires_grad_(False)
    y = torch.cat(((filled(norm) if weighted else norm)(x[..., :normed]), x[..., normed:]), -1)
    rotary = _rotary(8, rope_scale)
    cos, sin = rotary(x, positions[None] + position_offset, layer_type="main")
    y = apply_rotary_pos_emb(y[None], cos, -sin if inverse_rope else sin, unsqueeze_dim=2)[0]
    y = (y @ _hadamard(head_dim) if hadamard else y).flatten(0, 1)
    if rounding:
        low, high = (rounding.quantize(y + nudge)[1] for nudge in (-2e-6, 2e-6))
        assert torch.equal(low, high), "A value is too near a tie. Change the seed."
        y = low
    return {
        "x": x.flatten(1),
        "rows": token_rows(0, positions),
        "head_dim": head_dim,
        "normed": normed,
        "norm": norm.weight if weighted else torch.empty(0),
        "epsilon": EPSILON,
        "frequencies": rotary.main_inv_freq,
        "rope_scale": rope_scale,
        "position_offset": position_offset,
        "inverse_rope": inverse_rope,
        "hadamard": hadamard,
        "rounding": (rounding or RowFormat(head_dim)).fields(),
        "y": y.view(3, -1),
    }


def prepare_rows() -> Cases:
    yield "PrepareRows/query", _prepared(24, normed=24, weighted=False)
    yield "PrepareRows/latent", _prepared(28, normed=20, rope_scale=1.25)
    yield "PrepareRows/output", _prepared(24, inverse_rope=True)
    yield "PrepareRows/rotated", _prepared(32, normed=32, position_offset=-3, hadamard=True)
    yield "PrepareRows/e4m3", _prepared(32, normed=32, rounding=RowFormat(32, 32, "e4m3", 16))
    yield "PrepareRows/e2m1", _prepared(32, hadamard=True, rounding=RowFormat(32, 32, "e2m1"))


def write_window() -> Cases:
    """One run is longer than the window, one wraps round it, and slot 1 has none."""
    kept, width = 5, 3
    rows = runs((2, 3, 15), (0, 9, 12), (3, 7, 8))
    before, fresh = uniform(4, kept, width), uniform(len(rows), width)
    after = before.clone()
    for slot in rows[:, 0].unique():
        last = (rows[:, 0] == slot).nonzero()[-kept:, 0]
        after[slot].index_copy_(0, rows[last, 2].long() % kept, fresh[last])
    operands = {"kept": kept, "rows": rows, "fresh": fresh, "before": before}
    yield "WriteWindow/wrapping", operands | {"after": after}


def compress() -> Cases:
    """Two sequences over three steps, so that a group's tokens come from several."""
    steps = [
        runs((1, 0, 6), (0, 0, 13)),
        runs((0, 13, 14), (1, 6, 7)),
        runs((1, 7, 17), (0, 14, 17)),
    ]
    rows = torch.cat(steps)
    slots, positions = rows[:, 0].long(), rows[:, 2].long()
    for name, ratio, overlap, biased in (
        ("overlapping", 4, 1, True),
        ("apart", 7, 0, True),
        ("unbiased", 2, 0, False),
    ):
        width = 5 * (1 + overlap)
        values, gates = uniform(2, 17, width), uniform(2, 17, width, reach=3)
        bias = uniform(ratio, width) * biased
        counts = torch.arange(18).expand(2, -1)
        pooled = compress_kv(values, gates, bias, counts, overlap_groups=overlap)[0]
        ends = (positions[:, None] + 1) % ratio == 0
        fields = {
            "rows": rows,
            "steps": int32([len(step) for step in steps]),
            "values": values[slots, positions],
            "gates": gates[slots, positions],
            "bias": bias if biased else torch.empty(0),
            "ratio": ratio,
            "overlap": overlap,
            "y": torch.where(ends, pooled[slots, positions // ratio], 0),
        }
        yield f"CompressKv/{name}", fields


def write_compressed_kv() -> Cases:
    """A compressed row lies in the page of the last of its tokens."""
    rows, pages = runs((1, 58, 70), (0, 124, 130)), int32([[4, 2, 0], [1, 3, 5]])
    form = RowFormat(4, 2, "e4m3", 2, torch.bfloat16)
    for ratio in (1, 7, 128):
        x = uniform(len(rows), form.width)
        packed = form.quantize(x)[0]
        cache = packed.new_zeros(pages.numel(), -(-PAGE_TOKENS // ratio), packed.shape[1])
        ends = (rows[:, 2] + 1) % ratio == 0
        slots, _, positions = rows[ends].long().unbind(1)
        places = pages[slots, positions // PAGE_TOKENS].long(), positions % PAGE_TOKENS // ratio
        operands = {"x": x, "rows": rows, "pages": pages, "format": form.fields(), "ratio": ratio}
        expected = {"cache": cache.index_put(places, packed[ends])}
        yield f"WriteCompressedKv/ratio_{ratio}", operands | expected


def expand_selection() -> Cases:
    """A row has its pools' tokens, then those after its last whole pool, and then padding."""
    pool, none = 4, -1
    positions, pools = [1, 3, 6, 22, 23], [[], [0], [0], [1, 4], [2, 5]]
    tokens = torch.full((len(positions), 3 * pool - 1), none)
    for row, position, chosen in zip(tokens, positions, pools, strict=True):
        seen = torch.arange(position + 1)
        whole = seen // pool < (position + 1) // pool
        kept = seen[torch.isin(seen // pool, torch.tensor(chosen)) | ~whole]
        row[: len(kept)] = kept
    padded = int32([chosen + [none] * (2 - len(chosen)) for chosen in pools])
    operands = {"pools": padded, "pool_tokens": pool, "rows": token_rows(0, positions)}
    yield "ExpandSelection/of_four", operands | {"tokens": int32(tokens)}


MAKERS = (
    quantize_rows,
    prepare_rows,
    write_window,
    compress,
    write_compressed_kv,
    expand_selection,
)
