"""Writes tests/data/formats/SCHEME: a linear layer that compressed-tensors has quantised and saved.

    .venv-oracle/bin/python tests/oracle/make_fp8_cases.py FP8 FP8_DYNAMIC

`expected` is the library's own dequantisation, in F32.
"""

import sys
from pathlib import Path

import torch
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.quantization import (
    QuantizationConfig,
    apply_quantization_config,
    preset_name_to_scheme,
)
from compressed_tensors.quantization.lifecycle.forward import dequantize
from compressed_tensors.quantization.utils import calculate_qparams
from safetensors.torch import save_file

DATA = Path(__file__).parents[1] / "data" / "formats"
ROWS, COLUMNS = 19, 135  # Wider than a block of 128, so that no grid of blocks fits the scales.


def write(preset: str) -> None:
    torch.manual_seed(1)
    model = torch.nn.ModuleDict({"proj": torch.nn.Linear(COLUMNS, ROWS, bias=False)}).bfloat16()
    layer = model["proj"].requires_grad_(False)
    layer.weight *= 64 ** torch.rand(ROWS, 1)
    scheme = preset_name_to_scheme(preset, ["Linear"])
    apply_quantization_config(model, QuantizationConfig(config_groups={"group_0": scheme}))

    groups = layer.weight.reshape(layer.weight_scale.numel(), -1)
    scales, _ = calculate_qparams(groups.amin(1), groups.amax(1), scheme.weights)
    layer.weight_scale.copy_(scales.reshape(layer.weight_scale.shape))
    if hasattr(layer, "input_scale"):
        layer.input_scale.fill_(0.5)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)

    folder = DATA / preset.lower()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text("{}")
    compressor.update_config(str(folder))
    expected = dequantize(layer.weight, layer.weight_scale.float(), args=scheme.weights)
    save_file({**model.state_dict(), "expected": expected}, folder / "layer.safetensors")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        write(name)
