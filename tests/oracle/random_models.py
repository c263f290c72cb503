"""A small random checkpoint of each family."""

import copy
import json
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig

from block_fp8 import quantize_folder
from model_prompts import TEXTS
from model_recipes import RECIPES, Recipe
from reference_model import auto_class

VOCABULARY = 389  # Three units of 128 and a ragged end.
_TOKENS_WITH_TEXT = 380  # Published models also have more rows than tokens.
# Far from uniform, yet BF16 rounding, whose effect grows with it, stays inside the tolerance.
_LOGIT_SPREAD = 1.4


def write_random_model(family: str, folder: Path, seed: int) -> None:
    recipe = RECIPES[family]
    config = _config(recipe.model_type or family, recipe)
    model = auto_class(config).from_config(config).requires_grad_(False)
    generator = torch.Generator().manual_seed(seed + 1000 * recipe.redraw)
    for name, parameter in model.named_parameters():
        mean, spread = _mean_and_spread(name, parameter.shape[-1])
        if recipe.zero_centred_norms and "norm" in name and "linear_attn" not in name:
            mean -= 1
        parameter.normal_(mean, spread, generator=generator)
    _fill_routing_tables(model, generator)
    if config.model_type == "minimax_m2":
        _make_heads_unequal(model)
    for name, tensor in model.state_dict(keep_vars=True).items():
        if tensor.is_floating_point() and not any(part in name for part in recipe.kept_in_float32):
            tensor.data = tensor.to(getattr(torch, recipe.dtype))
    model.save_pretrained(folder, max_shard_size=recipe.max_shard_size)
    if recipe.fp8_block:
        quantize_folder(folder, recipe.fp8_block, generator)
        _spell_rotary_as_published(folder / "config.json")
    _train_tokenizer().save(str(folder / "tokenizer.json"), pretty=False)


def _config(model_type: str, recipe: Recipe) -> Any:
    text = dict(vocab_size=VOCABULARY, max_position_embeddings=512, bos_token_id=0, eos_token_id=0)
    text |= copy.deepcopy(recipe.config)
    if recipe.vision is None:
        return AutoConfig.for_model(model_type, **text)
    return AutoConfig.for_model(model_type, text_config=text, vision_config=dict(recipe.vision))


def _mean_and_spread(name: str, inputs: int) -> tuple[float, float]:
    """The usual initial values leave norms at one, biases at zero and every block negligible."""
    if name.endswith("model.norm.weight"):
        return 0.0, 1.0  # With one sign, tied embeddings would predict the same token for ever.
    if name.endswith("dt_bias"):
        return -3.0, 1.0  # A state then lasts from a few tokens to a hundred.
    if name.endswith(("A_log", "norm.bias")):
        return 0.0, 0.3
    if "norm" in name:
        return 1.0, 0.2
    if name.endswith(("sinks", "position_bias", "base", "_ape")):
        return 0.0, 1.0
    if name.endswith("scale"):
        return 0.8, 0.2
    if name.endswith("bias"):
        return 0.0, 0.1
    if "embed_tokens" in name or "lm_head" in name:
        gain = _LOGIT_SPREAD
    elif name.endswith(("mlp.gate.weight", "router.weight")):
        gain = 2.0  # The last expert picked weighs little, so a near-tie for its place is mild.
    elif "o_proj" in name:
        gain = 0.7  # Attention averages, so more of it makes a greedy run repeat itself.
    else:
        gain = 1.0
    return 0.0, gain * inputs**-0.5


def _fill_routing_tables(model: Any, generator: Any) -> None:
    for name, table in model.named_buffers():
        if name.endswith("e_score_correction_bias"):
            # Negative, so that a router which masks a group with zeros would pick from it.
            table.normal_(-0.7, 0.15, generator=generator)
        elif name.endswith("tid2eid"):
            order = torch.rand(VOCABULARY, model.config.n_routed_experts, generator=generator)
            table.copy_(order.argsort()[:, : table.shape[1]])


def _make_heads_unequal(model: Any) -> None:
    """With heads of one magnitude, a norm over some of them would pass for the norm over all."""
    for layer in model.model.layers:
        for weight in (layer.self_attn.q_proj.weight, layer.self_attn.k_proj.weight):
            heads = weight.view(-1, model.config.head_dim * weight.shape[1])
            heads *= torch.logspace(-0.4, 0.4, len(heads))[:, None]


def _spell_rotary_as_published(path: Path) -> None:
    """Leaves `rotary_dim` as the only sign that part of a head is not rotated."""
    config = json.loads(path.read_text())
    config["rope_theta"] = config.pop("rope_parameters")["rope_theta"]
    config.pop("partial_rotary_factor", None)
    path.write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")


def _train_tokenizer() -> Any:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=_TOKENS_WITH_TEXT,
        special_tokens=["<|endoftext|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(TEXTS, trainer)
    return tokenizer
