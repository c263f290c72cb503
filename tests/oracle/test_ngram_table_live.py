"""Qwen3.8-Flash-Next's n-gram table, as packs store it, against transformers."""

import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from make_model_cases import greedy_cases
from support.accuracy import FLOAT32, compare, follow, in_process_at
from support.cases import MODELS, read_cases
from support.cluster import assert_refused

SOURCE = MODELS / "qwen4_exp"
TABLE = "model.language_model.layers.1.ple.ple_embedding."


def write(folder, changes):
    shutil.copytree(SOURCE, folder)
    tensors = load_file(SOURCE / "model.safetensors") | changes
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def problems(ours, theirs):
    cases = greedy_cases(theirs, [case.prompt_token_ids for case in read_cases(SOURCE)])
    with in_process_at(FLOAT32, ours, 3) as server:
        return compare([follow(server, case) for case in cases], cases).problems(FLOAT32)


def test_a_table_in_fp8_with_one_scale_agrees_with_its_dequantized_values(tmp_path):
    scale = torch.tensor([0.0173], dtype=torch.bfloat16)
    codes = {
        name: (shard.float() / scale.float()).to(torch.float8_e4m3fn)
        for name, shard in load_file(SOURCE / "model.safetensors").items()
        if ".shard_" in name
    }
    assert len(codes) == 12
    packed = write(tmp_path / "fp8", codes | {TABLE + "ngram_embedding.weight_scale": scale})
    values = {name: each.float() * scale.float() for name, each in codes.items()}
    assert not problems(packed, write(tmp_path / "plain", values))
    assert problems(packed, SOURCE)


def test_the_multipliers_are_the_checkpoints_own(tmp_path):
    other = write(tmp_path / "other", {TABLE + "layer_multipliers": torch.tensor([7, 1009, 65537])})
    assert not problems(other, other)
    assert problems(other, SOURCE)


@pytest.mark.parametrize("name", ["ngram_heads_vocab_sizes", "ngram_heads_offsets"])
@pytest.mark.parametrize("value", [0, -1, 1 << 40])
def test_constants_that_would_address_other_rows_are_refused(name, value, tmp_path):
    model = write(tmp_path / "model", {TABLE + name: torch.full((6,), value)})
    assert_refused("serve", model, "--port", 0, "--grpc-port", 0, saying=name)
