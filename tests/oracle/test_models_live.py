"""Ringlet against live transformers, which scores whatever tokens Ringlet chose."""

import shutil
from functools import cache, lru_cache

import pytest
import torch
from transformers import (
    AutoModelForCausalLM,
    MinPLogitsWarper,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

from make_model_cases import SEED, greedy_cases
from model_prompts import random_prompts, text_prompts
from near_ties import NEAR_TIE, closest_choice
from random_models import VOCABULARY, write_random_model
from reference_model import ReferenceModel
from support.accuracy import (
    DEFAULT,
    FLOAT32,
    PRECISIONS,
    WORLD_SIZES,
    bounds_for,
    compare,
    complete,
    in_process_at,
)
from support.cases import (
    FAMILIES,
    GRANITE,
    INDEXED_FAMILIES,
    MODELS,
    copy_keeping_every_token,
    read_cases,
)
from support.damage import DAMAGES

FRESH_SEED = SEED + 1  # Other weights and prompts than the committed ones.
NEW_TOKENS = 16

each_precision = pytest.mark.parametrize("precision", PRECISIONS, ids=str)
each_world_size = pytest.mark.parametrize("workers", WORLD_SIZES)
reference_model = lru_cache(maxsize=1)(ReferenceModel)  # Granite takes 5 GB.


@cache
def score(model, prompt, continuation):
    return reference_model(model).score(list(prompt), list(continuation))


@pytest.fixture
def assert_agrees(request, capsys):
    def check(model, prompts, precision, workers):
        with in_process_at(precision, model, workers) as server:
            completions = [
                complete(server, prompt, NEW_TOKENS, temperature=temperature, seed=seed)
                for seed, prompt in enumerate(prompts, start=1)
                for temperature in (0, 1)
            ]
        cases = [score(model, tuple(c.prompt_token_ids), tuple(c.token_ids)) for c in completions]
        comparison = compare(completions, cases)
        with capsys.disabled():
            print(f"\n{request.node.name}: {comparison} ", end="")
        assert not comparison.problems(precision)

    return check


@pytest.fixture(scope="module", params=FAMILIES)
def fresh_model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fresh") / request.param
    folder.mkdir()
    write_random_model(request.param, folder, FRESH_SEED)
    return folder


@each_precision
@each_world_size
def test_family_agrees(assert_agrees, fresh_model, workers, precision, tmp_path):
    bounds = bounds_for(precision, fresh_model.name)
    if precision == DEFAULT and fresh_model.name in INDEXED_FAMILIES:
        # Rounding swaps one of only two dozen tokens, which would drown any other error.
        fresh_model = copy_keeping_every_token(fresh_model, tmp_path / "model")
    assert_agrees(fresh_model, random_prompts(VOCABULARY, FRESH_SEED), bounds, workers)


@pytest.mark.xdist_group("smollm2")  # So that one process loads it and remembers its scores.
@each_precision
@each_world_size
def test_smollm2_agrees(assert_agrees, smollm2, workers, precision):
    assert_agrees(smollm2, text_prompts(smollm2), precision, workers)


@pytest.mark.xdist_group("granite")
@each_precision
@pytest.mark.parametrize("workers", [1, 3, 8])
def test_granite_agrees(assert_agrees, pull, workers, precision):
    model = pull(GRANITE)
    prompts = [prompt[:32] for prompt in text_prompts(model)]
    assert_agrees(model, prompts, bounds_for(precision, GRANITE), workers)


@pytest.mark.parametrize("family", ["minimax_m2", "deepseek_v3", "deepseek_v4"])
def test_a_model_saved_under_the_names_of_transformers_agrees(assert_agrees, family, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(MODELS / family, dtype=torch.float32)
    model.save_pretrained(tmp_path, save_original_format=False)
    shutil.copy(MODELS / family / "tokenizer.json", tmp_path)
    assert b"gate_up_proj" in (tmp_path / "model.safetensors").read_bytes()
    assert_agrees(tmp_path, random_prompts(VOCABULARY, SEED), FLOAT32, 3)


def compare_with_recorded(model, family):
    recorded = read_cases(MODELS / family)
    return compare(greedy_cases(model, [case.prompt_token_ids for case in recorded]), recorded)


@pytest.mark.parametrize("family", FAMILIES)
def test_recorded_values_are_those_of_transformers(family):
    assert not compare_with_recorded(MODELS / family, family).problems(FLOAT32)


@pytest.mark.parametrize("family", FAMILIES)
def test_recorded_values_hang_on_no_near_tie(family):
    assert closest_choice(MODELS / family, read_cases(MODELS / family)) >= NEAR_TIE


@pytest.mark.parametrize("damage", DAMAGES, ids=str)
def test_damage_is_over_the_loosest_bound_in_transformers_too(damage, tmp_path):
    damage.write(tmp_path)
    found = compare_with_recorded(tmp_path, damage.family).problems(DEFAULT)
    assert any(problem.startswith("prompt median") for problem in found), found


WARPERS = {  # In the order in which they apply.
    "temperature": TemperatureLogitsWarper,
    "top_k": TopKLogitsWarper,
    "top_p": TopPLogitsWarper,
    "min_p": MinPLogitsWarper,
}


def kept_tokens(logits, sampling):
    """Maps each token that the warpers keep to its probability."""
    scores = logits[None]
    for name, warper in WARPERS.items():
        if name in sampling:
            scores = warper(sampling[name])(None, scores)
    probabilities = scores[0].softmax(-1)
    return {token: float(probabilities[token]) for token in probabilities.nonzero()[:, 0].tolist()}


@pytest.mark.parametrize(
    "sampling",
    [
        {"temperature": 1.5, "top_k": 7},
        {"temperature": 0.8, "top_p": 0.3},
        {"temperature": 1.3, "min_p": 0.4},
        {"temperature": 0.7, "top_k": 20, "top_p": 0.6},
        {"temperature": 1.2, "top_k": 30, "top_p": 0.7, "min_p": 0.35},
    ],
    ids=lambda sampling: "-".join(f"{name}={value}" for name, value in sampling.items()),
)
def test_samples_are_the_tokens_that_transformers_keeps(sampling):
    model = MODELS / "qwen3_moe"
    prompt = read_cases(model)[1].prompt_token_ids
    kept = kept_tokens(reference_model(model).logits(prompt)[-1], sampling)
    assert 1 < len(kept) < VOCABULARY
    # Enough to draw the rarest kept token, or one wrongly kept beside it, about ten times.
    draws = round(10 / min(kept.values()))
    with in_process_at(FLOAT32, model, 3) as server:
        drawn = [
            complete(server, prompt, 1, seed=seed, **sampling).token_ids[0]
            for seed in range(1, draws + 1)
        ]
    assert set(drawn) == set(kept)
    counts = torch.tensor([drawn.count(token) for token in kept])
    expected = draws * torch.tensor(list(kept.values()))
    assert ((counts - expected).abs() < 4.5 * expected.sqrt()).all(), (counts, expected)
