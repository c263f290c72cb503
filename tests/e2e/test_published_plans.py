"""`ringlet plan` at full scale, from the configs that the models' makers publish."""

import json
from statistics import mean

import pytest

from support.cluster import ROOT, assert_refused, run

CONFIGS = ROOT.parent / "shared/configs"
V41 = "DeepSeek-V4.1-Flash"

pytestmark = pytest.mark.skipif(not CONFIGS.exists(), reason=f"{CONFIGS} is absent")


def plan(name, workers, *flags):
    result = run("plan", CONFIGS / name, "--workers", workers, *flags, "--json")
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["fits"] else 1)
    return report


def fullest_over_mean(report, measures=("weight_bytes", "peak_bytes")):
    ratios = []
    for measure in measures:
        sizes = [rank[measure] for rank in report["ranks"]]
        ratios.append(max(sizes) / mean(sizes))
    print(ratios)
    return max(ratios)


@pytest.mark.parametrize("workers", range(1, 17))
def test_minimax_plans_at_every_world_size(workers):
    report = plan("MiniMax-M2.5", workers, "--memory", "300GB")
    assert report["fits"]
    for layer in zip(*(rank["layers"] for rank in report["ranks"]), strict=True):
        edges = [edge for held in layer for edge in held["expert_channels"][-1]]
        assert edges[-1] == 1536 and all(edge % 128 == 0 for edge in edges)
    if workers == 8:
        assert fullest_over_mean(report) < 1.02


@pytest.mark.parametrize("memory", [("--memory", "121GiB"), ("--node", "gb10")])
@pytest.mark.parametrize(
    ("name", "workers"), [(V41, 3), (V41, 4), ("DeepSeek-V4-Flash", 2), ("DeepSeek-V4-Flash", 3)]
)
def test_deepseek_fits_evenly(name, workers, memory):
    report = plan(name, workers, *memory)
    assert report["fits"] and report["max_model_len"] == 1 << 20
    assert fullest_over_mean(report) < 1.01
    assert report["engram_bytes"] == (202_758_032_400 if name == V41 else 0)


@pytest.mark.parametrize(("workers", "memory", "enough"), [(2, "121GiB", 3), (3, "96GB", 4)])
def test_v41_is_refused_with_the_shortfall_and_the_count_that_fits(workers, memory, enough):
    report = plan(V41, workers, "--memory", memory)
    assert not report["fits"] and "short" in report["reason"]
    assert report["remedies"]["workers"] == enough


@pytest.mark.parametrize(("workers", "heads"), [(3, {16, 24}), (8, {8}), (11, {5, 6})])
def test_output_groups_are_cut_only_when_ranks_outnumber_them(workers, heads):
    layers = [rank["layers"][0] for rank in plan(V41, workers, "--memory", "1TB")["ranks"]]
    assert {end - begin for begin, end in (layer["heads"] for layer in layers)} == heads


@pytest.mark.parametrize(
    ("name", "workers", "layers", "expert_weights", "other_gib"),
    [
        ("DeepSeek-V4-Flash", 2, 43, 256 * 3 * 4096 * 2048, 10),
        ("Qwen3-235B-A22B", 2, 94, 128 * 3 * 4096 * 1536, 7),
        ("MiniMax-M2.5", 2, 62, 256 * 3 * 3072 * 1536, 9),
    ],
)
def test_nvidias_nvfp4_packs_have_experts_of_four_and_a_half_bits(
    name, workers, layers, expert_weights, other_gib
):
    (whole,) = plan(f"{name}-NVFP4", 1, "--memory", "1TB")["ranks"]
    assert 0 < whole["weight_bytes"] - layers * expert_weights * 4.5 / 8 < other_gib << 30
    report = plan(f"{name}-NVFP4", workers, "--node", "dgx-spark")
    assert report["fits"] and fullest_over_mean(report) < 1.02


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("GLM-5.3-Flash", 3),
        ("GLM-5.3-Flash-NVFP4", 2),
        ("GLM-5.3", 7),
        ("GLM-5.3-NVFP4", 4),
        ("GLM-5.2", 14),
        ("Qwen3.5-122B-A10B", 3),
        ("Qwen3.8-Flash-Next", 3),
        ("Kimi-K3", 16),
    ],
)
def test_a_family_splits_evenly_from_the_fewest_sparks_that_hold_it(name, least):
    assert plan(name, least - 1, "--node", "dgx-spark")["remedies"]["workers"] == least
    for workers in range(least, max(least, 8) + 1):
        report = plan(name, workers, "--node", "dgx-spark")
        assert report["fits"]
        assert fullest_over_mean(report, ("weight_bytes",)) < 1.02, workers
        # Five ranks cannot share 72 KV heads evenly, and the KV cache takes all that is left.
        assert fullest_over_mean(report) < (1.025 if "Qwen" in name and workers == 5 else 1.02)


def test_an_exl3_pack_is_sized_by_its_average_width():
    """The published pack of 2.9 bits has 196 GiB, with the drafter and the vision tower."""
    report = plan(f"{V41}-EXL3", 2, "--node", "gb10")
    assert report["fits"]
    for rank in report["ranks"]:
        assert rank["weight_bytes"] / 2**30 == pytest.approx(196 / 2, rel=0.03)


def test_a_config_alone_does_not_tell_the_release():
    report = plan(V41, 4, "--node", "gb10")
    assert (report["variant"], report["variant_source"]) == ("", "none")


@pytest.mark.parametrize(
    ("name", "workers", "node", "tokens"),
    [("MiniMax-M2.5", 8, "rtx-pro-6000", 1_500_000), (V41, 4, "gb10", 8_000_000)],
)
def test_the_kv_cache_takes_what_is_left(name, workers, node, tokens):
    report = plan(name, workers, "--node", node)
    assert report["kv_cache_tokens"] >= tokens and report["max_num_seqs"] == 128
    assert max(rank["peak_bytes"] / rank["memory_bytes"] for rank in report["ranks"]) > 0.999
    less = plan(name, workers, "--node", node, "--gpu-memory-utilization", 0.8)
    assert less["ranks"][0]["memory_bytes"] == pytest.approx(
        0.8 * less["ranks"][0]["node_memory_bytes"]
    )


def test_the_kv_cache_is_sized_in_bytes_as_vllm_writes_them():
    def tokens(size):
        flags = ("--node", "rtx-pro-6000", "--kv-cache-memory-bytes", size)
        return plan("MiniMax-M2.5", 8, *flags)["kv_cache_tokens"]

    page = 64 * 62 * 2 * 128 * 2  # One KV head in each of 62 layers.
    assert tokens("0.5g") == tokens(500_000_000) == tokens("500MB") == 500_000_000 // page * 64
    assert tokens("1G") == tokens("1GiB") == 2**30 // page * 64
    flags = ("--workers", 8, "--node", "h200", "--kv-cache-memory-bytes", "1g")
    folder = CONFIGS / "MiniMax-M2.5"
    assert_refused("plan", folder, *flags, "--max-model-len", 65536, saying=f"to {1024 * page}")
    assert_refused("plan", folder, *flags, "--kv-cache-tokens", 64, saying="Give only one")
    assert_refused("plan", folder, "--gpu-memory-utilization", 90, saying="up to 1")


def test_an_fp8_cache_nearly_doubles_the_tokens_and_is_what_v41_has_anyway():
    def tokens(name, dtype):
        flags = ("--node", "h200", "--kv-cache-memory-bytes", "4GiB", "--kv-cache-dtype", dtype)
        return plan(name, 8, *flags)["kv_cache_tokens"]

    # 64 channels take 128 bytes in BF16, and in FP8 half of that and a scale.
    assert 128 / 68 <= tokens("MiniMax-M2.5", "fp8") / tokens("MiniMax-M2.5", "bf16") < 2
    assert tokens(V41, "fp8") == tokens(V41, "auto") > tokens(V41, "bf16")


def test_a_context_too_short_for_real_work_is_called_that():
    small = plan("MiniMax-M2.5", 8, "--memory", "1TB", "--kv-cache-tokens", 8192)
    assert not small["context_too_short"]
    memory = f"{max(rank['peak_bytes'] for rank in small['ranks'])}B"
    assert plan("MiniMax-M2.5", 8, "--memory", memory)["context_too_short"]
    shown = run("plan", CONFIGS / "MiniMax-M2.5", "--workers", 8, "--memory", memory).stdout
    assert "too short for real work" in shown and "It fits" not in shown
    assert "It holds 1 sequence of 8,192 tokens" in shown
