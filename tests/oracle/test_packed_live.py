"""Checkpoints that other libraries quantise, against transformers on their dequantised weights."""

import json
import shutil

import pytest
import torch
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization import (
    QuantizationConfig,
    QuantizationStrategy,
    apply_quantization_config,
    preset_name_to_scheme,
)
from compressed_tensors.quantization.lifecycle.forward import fake_quantize
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen3Config

from model_prompts import random_prompts
from random_models import VOCABULARY
from reference_model import ReferenceModel
from support.accuracy import FLOAT32, compare, complete, in_process_at
from support.cases import MODELS
from support.cluster import run

TOKENIZER = MODELS / "qwen3/tokenizer.json"


def random_model():
    """Each matrix and each row has a size of its own, so that no scale can stand in for another."""
    torch.manual_seed(1)
    sizes = dict(hidden_size=128, intermediate_size=384, num_hidden_layers=2, head_dim=64)
    config = Qwen3Config(
        vocab_size=VOCABULARY, num_attention_heads=6, num_key_value_heads=2, **sizes
    )
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float32).requires_grad_(False)
    for weight in model.parameters():
        if weight.ndim == 2:
            weight *= 2 * 2 ** torch.rand(()) * 2 ** torch.rand(len(weight), 1)
    return model.half().float()  # GPTQ and AWQ keep the other weights in F16.


def calibrate(layer):
    """Sets the scales from the weights' range, and returns the library's dequantised weights."""
    args, weight = layer.quantization_scheme.weights, layer.weight
    global_scale = None
    if args.strategy == QuantizationStrategy.TENSOR_GROUP:
        global_scale = generate_gparam(weight.min(), weight.max())
        layer.weight_global_scale.copy_(global_scale)
    groups = weight.reshape(*layer.weight_scale.shape, -1)
    scale, zero = calculate_qparams(groups.amin(-1), groups.amax(-1), args, global_scale)
    layer.weight_scale.copy_(scale.reshape(layer.weight_scale.shape))
    layer.weight_zero_point.copy_(zero.reshape(layer.weight_scale.shape))
    for name in ("input_scale", "input_global_scale"):
        if hasattr(layer, name):
            getattr(layer, name).fill_(1)
    return fake_quantize(
        weight, layer.weight_scale, layer.weight_zero_point, args, global_scale=global_scale
    )


def by_compressed_tensors(presets, folder):
    model = random_model()
    plain = {name: weight.clone() for name, weight in model.state_dict().items()}
    targets = [["Linear"], ["re:.*self_attn.*_proj"]]
    groups = {
        name: preset_name_to_scheme(name, targets[i]) for i, name in enumerate(presets.split("+"))
    }
    apply_quantization_config(model, QuantizationConfig(config_groups=groups, ignore=["lm_head"]))
    for name, layer in model.named_modules():
        if hasattr(layer, "quantization_scheme"):
            plain[f"{name}.weight"] = calibrate(layer)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.config.save_pretrained(folder)
    save_file(
        {name: each.contiguous() for name, each in model.state_dict().items()},
        folder / "model.safetensors",
    )
    compressor.update_config(str(folder))
    return folder, plain


def by_auto_round(form, folder):
    from auto_round import AutoRound

    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(TOKENIZER))
    options = dict(bits=4, group_size=32, sym=form != "auto_awq", iters=0, disable_opt_rtn=True)
    rounder = AutoRound(random_model(), tokenizer, device_map="cpu", amp=False, **options)
    model, _ = rounder.quantize()
    plain = {name: weight.clone() for name, weight in model.state_dict().items()}
    rounder.save_quantized(str(folder), format=form)
    return next(folder.rglob("config.json")).parent, plain


WRITERS = dict.fromkeys(
    ("NVFP4", "W4A16", "W4A16_ASYM", "MXFP8", "NVFP4A16+FP8_DYNAMIC"), by_compressed_tensors
) | dict.fromkeys(("auto_gptq", "auto_awq", "auto_round"), by_auto_round)


@pytest.mark.parametrize("scheme", WRITERS)
def test_a_librarys_checkpoint_agrees_with_its_dequantised_weights(scheme, tmp_path, capsys):
    packed, weights = WRITERS[scheme](scheme, tmp_path / "packed")
    plain = tmp_path / "plain"
    model = random_model()
    model.load_state_dict(weights)
    model.save_pretrained(plain)
    for folder in (packed, plain):
        shutil.copy(TOKENIZER, folder)

    reference = ReferenceModel(plain)
    for workers in (1, 3):
        with in_process_at(FLOAT32, packed, workers) as server:
            completions = [complete(server, each, 8) for each in random_prompts(VOCABULARY, 1)]
        cases = [reference.score(c.prompt_token_ids, c.token_ids) for c in completions]
        comparison = compare(completions, cases)
        with capsys.disabled():
            print(f"\n{scheme} on {workers}: {comparison} ", end="")
        assert not comparison.problems(FLOAT32)

    (tmp_path / "config").mkdir()
    shutil.copy(packed / "config.json", tmp_path / "config")
    stored, announced = (
        json.loads(run("plan", folder, "--memory", "8GB", "--json").stdout)["ranks"][0]
        for folder in (packed, tmp_path / "config")
    )
    assert announced["weight_bytes"] == pytest.approx(stored["weight_bytes"], rel=0.02)
