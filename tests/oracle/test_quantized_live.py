"""SmolLM2 in MXFP4 and in FP8, against transformers on the values that those codes stand for."""

import json
import math
import shutil
from pydoc_data.topics import topics
from statistics import mean, median

import pytest
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from transformers.integrations.mxfp4 import FP4_VALUES

from reference_model import ReferenceModel
from support.accuracy import CONTEXT, FLOAT32, complete
from support.in_process import serve_in_process

PASSAGES, LENGTH = 8, 500


def to_mxfp4(weight):
    """To the nearest code, under the least power of two that keeps each group in range."""
    groups = weight.float().unflatten(1, (-1, 32))
    exponents = (groups.abs().amax(-1, keepdim=True) / 6).clamp(min=2.0**-100).log2().ceil()
    values = torch.tensor(FP4_VALUES)
    scaled = groups / exponents.exp2()
    codes = torch.bucketize(scaled.abs(), (values[:7] + values[1:8]) / 2)
    codes += 8 * ((scaled < 0) & (codes > 0))
    pairs = codes.flatten(1).to(torch.uint8)
    stored = {
        "_packed": (pairs[:, 0::2] | pairs[:, 1::2] << 4).contiguous(),
        "_scale": (exponents[..., 0] + 127).to(torch.uint8),
    }
    return stored, (values[codes] * exponents.exp2()).flatten(1)


def to_fp8(weight):
    blocks = weight.float().unflatten(1, (-1, 32)).unflatten(0, (-1, 32))
    scales = blocks.abs().amax((1, 3), keepdim=True) / 448
    codes = (blocks / scales).to(torch.float8_e4m3fn)
    stored = {"": codes.reshape(weight.shape), "_scale_inv": scales[:, 0, :, 0].contiguous()}
    return stored, (codes.float() * scales).reshape(weight.shape)


FORMATS = {
    "mxfp4": (to_mxfp4, {"quant_method": "compressed-tensors", "format": "mxfp4-pack-quantized"}),
    "fp8": (to_fp8, {"quant_method": "fp8", "weight_block_size": [32, 32]}),
}


@pytest.fixture(scope="module", params=FORMATS)
def models(request, smollm2, tmp_path_factory):
    quantize, announced = FORMATS[request.param]
    packed, plain = {}, {}
    for name, weight in load_file(smollm2 / "model.safetensors").items():
        if name.endswith("_proj.weight"):
            tensors, plain[name] = quantize(weight)
            packed |= {name + suffix: tensor for suffix, tensor in tensors.items()}
        else:
            packed[name] = plain[name] = weight
    config = json.loads((smollm2 / "config.json").read_text())
    folders = []
    for stored, extra in ((packed, {"quantization_config": announced}), (plain, {})):
        folder = tmp_path_factory.mktemp("smollm2")
        save_file(stored, folder / "model.safetensors", metadata={"format": "pt"})
        (folder / "config.json").write_text(json.dumps(config | extra))
        shutil.copy(smollm2 / "tokenizer.json", folder)
        folders.append(folder)
    return folders


def test_rounded_activations_cost_under_half_a_percent_of_perplexity(models, capsys):
    packed, plain = models
    text = "\n".join(topics[name] for name in sorted(topics))
    ids = Tokenizer.from_file(str(plain / "tokenizer.json")).encode(text).ids
    passages = [
        ids[start : start + LENGTH] for start in range(0, PASSAGES * 4 * LENGTH, 4 * LENGTH)
    ]

    def scores(*flags):
        with serve_in_process(packed, 2, *CONTEXT, *flags) as server:
            return [p for passage in passages for p in complete(server, passage, 1).prompt_logprobs]

    reference = ReferenceModel(plain)
    expected = [p for passage in passages for p in reference.score(passage, [0]).prompt_logprobs]
    exact = scores(*FLOAT32.flags)
    error = median(abs(a - b) for a, b in zip(exact, expected, strict=True))
    before, after = math.exp(-mean(expected)), math.exp(-mean(scores()))
    with capsys.disabled():
        print(
            f"\nfloat32 median {error:.2g}; perplexity {before:.3f}, by default {after:.3f} ",
            end="",
        )
    assert error < 0.0005
    assert abs(after / before - 1) < 0.005
