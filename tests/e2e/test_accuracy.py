"""Log-probabilities against those recorded from transformers in tests/data/models."""

import json
import shutil
from dataclasses import replace

import pytest

from support.accuracy import (
    DEFAULT,
    FLOAT32,
    PRECISIONS,
    WORLD_SIZES,
    Comparison,
    absolute_errors,
    bounds_for,
    compare,
    complete,
    follow,
    in_process_at,
    serve_at,
)
from support.cases import (
    FAMILIES,
    INDEXED_FAMILIES,
    KIMI_K3,
    LARGE_FAMILIES,
    MODELS,
    SMOLLM2_CASES,
    copy_keeping_every_token,
    read_cases,
)
from support.damage import DAMAGES, Damage

each_precision = pytest.mark.parametrize("precision", PRECISIONS, ids=str)
each_world_size = pytest.mark.parametrize("workers", WORLD_SIZES)


def problems(model, expected, precision, workers, *flags):
    cases = read_cases(expected)
    with in_process_at(precision, model, workers, *flags) as server:
        comparison = compare([follow(server, case) for case in cases], cases)
    print(comparison)
    return comparison.problems(bounds_for(precision, expected.name))


@pytest.mark.parametrize(
    ("family", "workers", "precision", "flags"),
    [
        ("llama", 1, FLOAT32, "--threads 2"),
        ("qwen3_moe", 3, DEFAULT, "--transport tcp --expert-placement whole"),
        ("minimax_m2_fp8", 5, DEFAULT, "--max-num-batched-tokens 13 --max-num-seqs 2"),
        ("deepseek_v3", 2, FLOAT32, "--max-num-batched-tokens 1"),
        ("deepseek_v4", 4, DEFAULT, ""),
        ("granitemoe", 16, DEFAULT, "--threads 1"),
    ],
    ids=str,
)
def test_a_real_cluster_gives_the_bits_of_one_in_process(family, workers, precision, flags):
    """So the tests below, whose ranks are threads, speak for `ringlet serve` and its flags."""
    model, cases = MODELS / family, read_cases(MODELS / family)
    sampling = {"temperature": 1.3, "top_k": 30, "top_p": 0.8, "min_p": 0.1, "seed": 7}
    answers = []
    for start in (serve_at, in_process_at):
        with start(precision, model, workers, *flags.split()) as server:
            greedy = [follow(server, case) for case in cases]
            answers.append((greedy, complete(server, cases[1].prompt_token_ids, 16, **sampling)))
        assert not compare(greedy, cases).problems(bounds_for(precision, family))
    assert answers[0] == answers[1]


@each_precision
@each_world_size
@pytest.mark.parametrize("family", FAMILIES)
def test_family_agrees(family, workers, precision):
    assert not problems(MODELS / family, MODELS / family, precision, workers)


@pytest.mark.parametrize("family", [*LARGE_FAMILIES, "qwen3_5"])
@pytest.mark.parametrize(
    ("workers", "chunk"),
    [(6, 512), (7, 512), (11, 512), *((n, chunk) for n in (*range(1, 9), 11) for chunk in (13, 1))],
)
def test_large_family_agrees_in_chunks_and_token_by_token(family, workers, chunk):
    flags = ("--max-num-batched-tokens", chunk)
    assert not problems(MODELS / family, MODELS / family, FLOAT32, workers, *flags)


@pytest.mark.skipif(not KIMI_K3.exists(), reason=f"{KIMI_K3} is absent")
@pytest.mark.parametrize("workers", range(1, 9))
@pytest.mark.parametrize("chunk", [512, 13, 1])
def test_kimi_k3_agrees_with_the_code_of_its_makers(workers, chunk):
    expected = json.loads((KIMI_K3 / "expected.json").read_text())
    with in_process_at(FLOAT32, KIMI_K3, workers, "--max-num-batched-tokens", chunk) as server:
        got = complete(server, expected["tokens"], 1).prompt_logprobs
    comparison = Comparison(absolute_errors(got, expected["logprobs"]))
    print(comparison)
    assert not comparison.problems(FLOAT32)


@pytest.mark.parametrize("family", ["glm5_next", "qwen3_5", "qwen3_5_moe", "qwen4_exp"])
def test_a_recurrent_state_that_is_reset_between_steps_is_noticed(family):
    flags = ("--plant", "reset-state", "--max-num-batched-tokens", 13)
    found = problems(MODELS / family, MODELS / family, FLOAT32, 2, *flags)
    assert any(problem.startswith("prompt median") for problem in found), found


@pytest.mark.parametrize("family", INDEXED_FAMILIES)
def test_an_indexer_that_keeps_every_token_is_noticed(family, tmp_path):
    model = copy_keeping_every_token(MODELS / family, tmp_path / family)
    found = problems(model, MODELS / family, FLOAT32, 2)
    assert any(problem.startswith("prompt median") for problem in found), found


@each_precision
@each_world_size
def test_smollm2_agrees(smollm2, workers, precision):
    assert not problems(smollm2, SMOLLM2_CASES, precision, workers)


@each_precision
@pytest.mark.parametrize(
    ("family", "workers", "flags"),
    [
        ("qwen3_moe", 3, "--transport tcp"),
        ("qwen3_moe", 3, "--expert-placement whole"),
        ("granitemoe", 8, "--expert-placement whole"),  # More ranks than experts.
        ("qwen2", 16, "--threads 1"),
        ("granitemoe", 16, "--threads 1"),  # Most ranks hold no head.
        ("llama", 2, "--max-num-batched-tokens 7 --max-num-seqs 2"),
        ("qwen3_moe", 3, "--max-num-batched-tokens 67 --max-num-seqs 2"),
        ("qwen3", 1, "--threads 2"),
        ("granitemoe", 2, "--threads 2"),
    ],
)
def test_setting_keeps_agreement(family, workers, flags, precision):
    assert not problems(MODELS / family, MODELS / family, precision, workers, *flags.split())


@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3_moe"])
def test_config_in_the_spelling_of_transformers_4_agrees(family, tmp_path):
    """Most published checkpoints were saved before these keys were renamed."""
    model = shutil.copytree(MODELS / family, tmp_path / family)
    config = json.loads((model / "config.json").read_text())
    rope = config.pop("rope_parameters")
    config["rope_theta"] = rope.pop("rope_theta")
    config["rope_scaling"] = None if rope["rope_type"] == "default" else rope
    config["torch_dtype"] = config.pop("dtype")
    if family == "qwen3_moe":
        config["num_experts"] = config.pop("num_local_experts")
    (model / "config.json").write_text(json.dumps(config))
    assert not problems(model, MODELS / family, FLOAT32, 2)


def test_deepseek_v4_config_as_its_makers_spell_it_agrees(tmp_path):
    model = shutil.copytree(MODELS / "deepseek_v4", tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    rates = config.pop("compress_rates")
    config["compress_ratios"] = [rates.get(kind, 0) for kind in config.pop("layer_types")] + [0]
    config["num_hash_layers"] = config.pop("mlp_layer_types").count("hash_moe")
    yarn = config.pop("rope_parameters")["compress"]
    kept = ("factor", "beta_fast", "beta_slow", "original_max_position_embeddings")
    config["rope_scaling"] = {"type": "yarn"} | {key: yarn[key] for key in kept}
    del config["partial_rotary_factor"]
    (model / "config.json").write_text(json.dumps(config))
    assert not problems(model, MODELS / "deepseek_v4", FLOAT32, 2)


@each_precision
@pytest.mark.parametrize("damage", DAMAGES, ids=str)
def test_one_dropped_unit_is_noticed(damage, precision, tmp_path):
    damage.write(tmp_path)
    found = problems(tmp_path, MODELS / damage.family, precision, 3)
    assert any(problem.startswith("prompt median") for problem in found), found


def test_a_fault_that_spares_most_tokens_is_noticed(tmp_path):
    """One expert of the last layer loses its last, short unit, and the median does not show it."""
    tensor = "model.layers.2.mlp.experts.1.down_proj.weight"
    Damage("unit", "qwen3_moe", tensor, range(64, 76)).write(tmp_path)
    found = problems(tmp_path, MODELS / "qwen3_moe", DEFAULT, 3)
    assert not any("median" in problem for problem in found), found
    for phase in ("prompt", "decode"):
        assert any(problem.startswith(f"{phase} 95th") for problem in found), found


def test_losing_every_near_tie_is_noticed():
    """Any one of them may go the other way."""
    cases = read_cases(MODELS / "qwen3")
    answers = []
    for case in cases:
        pairs = zip(case.token_ids, case.margins, strict=True)
        tokens = [token + (margin < DEFAULT.tie_margin) for token, margin in pairs]
        answers.append(replace(case, token_ids=tokens))
    assert compare(answers, cases).problems(DEFAULT) == ["15 of 64 tokens differ"]
