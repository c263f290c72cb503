"""`ringlet plan`, from a config.json alone or from headers."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

import pytest

from support.cluster import Environment, assert_refused, run
from support.synthetic import VOCABULARY, edit_config


def plan(model: Path | str, *flags: object, env: Environment = None) -> Any:
    result = run("plan", model, *flags, "--json", env=env)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["fits"] else 1)
    assert report["fits"] == all(r["peak_bytes"] <= r["memory_bytes"] for r in report["ranks"])
    return report


@pytest.fixture
def large(model, tmp_path):
    """155 GB of experts, and no weights on disk."""
    shutil.copy(model / "config.json", tmp_path)
    edit_config(
        tmp_path,
        hidden_size=4096,
        num_hidden_layers=48,
        num_experts=128,
        moe_intermediate_size=1024,
    )
    return tmp_path


def test_ranks_hold_the_whole_model(model):
    ranks = plan(model, "--workers", 4, "--memory", "1GiB")["ranks"]
    assert [rank["rank"] for rank in ranks] == [0, 1, 2, 3]
    assert ranks[-1]["vocabulary"][1] == VOCABULARY
    assert ranks[-1]["layers"][0]["heads"][1] == 9
    stored = (model / "model.safetensors").stat().st_size
    assert stored < sum(rank["weight_bytes"] for rank in ranks) < 1.2 * stored
    for rank in ranks:
        assert rank["weight_bytes"] + rank["cache_bytes"] < rank["peak_bytes"]
        assert rank["memory_bytes"] == 2**30


def test_a_misfit_names_the_shortfall_and_the_least_count_that_fits(large):
    result = run("plan", large, "--workers", 2, "--memory", "48GB")
    assert result.returncode == 1
    assert re.search(r"[\d.]+ GiB short.*nodes of this size to make 4\b", result.stdout)
    assert not plan(large, "--workers", 3, "--memory", "48GB")["fits"]
    assert plan(large, "--workers", 4, "--memory", "48GB")["fits"]


def test_every_remedy_in_the_report_fits(large: Path) -> None:
    flags = ("--max-model-len", 65536)
    report = plan(large, "--workers", 2, "--memory", "78.8GB", *flags)
    remedies = report["remedies"]
    shortfall = max(rank["shortfall_bytes"] for rank in report["ranks"])
    assert 0 < shortfall <= remedies["extra_memory_bytes"] < 1.1 * shortfall
    assert remedies["kv_cache_tokens"] == report["longest_context"]
    more = f"{78_800_000_000 + remedies['extra_memory_bytes']}B"
    assert plan(large, "--workers", 2, "--memory", more, *flags)["remedies"] is None
    assert plan(large, "--workers", remedies["workers"], "--memory", "78.8GB", *flags)["fits"]
    shorter = ("--max-model-len", remedies["kv_cache_tokens"])
    assert plan(large, "--workers", 2, "--memory", "78.8GB", *shorter)["fits"]


def test_unequal_nodes_get_equal_shares_within_their_memory(large: Path) -> None:
    report = plan(large, "--memory", "96GB,96GB,24GB")
    assert report["fits"]
    first, second, small = (rank["weight_bytes"] for rank in report["ranks"])
    assert first == pytest.approx(second, rel=0.01)
    assert 23e9 < small < 24e9


def test_unequal_nodes_get_shares_by_their_speed(large: Path) -> None:
    ranks = plan(large, "--node", "gb10,rtx-pro-6000,h200")["ranks"]
    weights = [rank["weight_bytes"] / ranks[0]["weight_bytes"] for rank in ranks]
    assert weights == pytest.approx([1, 1792 / 273, 4800 / 273], rel=0.02)


@pytest.mark.parametrize(
    ("node", "gib", "bandwidth"), [("dgx-spark", 121, 273e9), ("rtx-5090", 32, 1792e9)]
)
def test_a_preset_has_the_memory_of_its_device(model, node, gib, bandwidth):
    (rank,) = plan(model, "--workers", 1, "--node", node)["ranks"]
    assert rank["node_memory_bytes"] == pytest.approx(gib * 2**30, rel=0.01)
    assert rank["memory_bytes_per_second"] == bandwidth


def test_a_preset_counts_memory_as_the_coordinator_does_unless_overridden(large: Path) -> None:
    for rank in plan(large, "--workers", 2, "--node", "gb10")["ranks"]:
        assert (rank["node"], rank["node_memory_bytes"]) == ("gb10", 121 * 2**30)
        assert rank["memory_bytes"] == pytest.approx(0.9 * 121 * 2**30)
    for rank in plan(large, "--workers", 2, "--node", "gb10", "--memory", "96GB")["ranks"]:
        assert (rank["memory_bytes"], rank["memory_bytes_per_second"]) == (96e9, 273e9)


def test_the_loss_of_a_node(large: Path) -> None:
    for workers, survives, words in [(2, False, "would not survive"), (3, True, "could hold it")]:
        flags = ("--workers", workers, "--node", "gb10")
        report = plan(large, *flags)
        assert report["fits"]
        assert report["survives_node_loss"] == survives
        assert words in run("plan", large, *flags).stdout


def test_the_decode_ceiling(large: Path) -> None:
    flags = ("--workers", 4, "--memory", "96GB")
    assert plan(large, *flags)["decode_ceiling_estimate"] is None
    report = plan(large, *flags, "--memory-bandwidth", "100GB/s", "--link-latency", 50)
    reading = max(rank["decode_bytes_per_token"] for rank in report["ranks"]) / 100e9
    ceiling = report["decode_ceiling_estimate"]
    assert ceiling["tokens_per_second"] == pytest.approx(1 / (reading + 98 * 50e-6))
    assert plan(large, *flags, "--node", "gb10")["decode_ceiling_estimate"]["hops"] == 2
    assert "ceiling (an estimate)" in run("plan", large, *flags, "--node", "h100").stdout


def test_bad_nodes(large: Path) -> None:
    assert_refused("plan", large, "--node", "gb11", saying="'gb11'.*gb10, rtx-pro-6000")
    assert_refused("plan", large, "--node", "gb10,h100", "--workers", 3, saying="one for each")
    assert_refused("plan", large, "--node", ",".join(["gb10"] * 65), saying="at most 64")
    assert_refused("plan", large, "--link-latency", "nan", saying="--link-latency.*from 0")


def test_headers_correct_the_config_and_the_report_says_so(model: Path, tmp_path: Path) -> None:
    commit = "0" * 40
    snapshot = tmp_path / "models--acme--tiny/snapshots" / commit
    snapshot.mkdir(parents=True)
    shutil.copy(model / "config.json", snapshot)
    edit_config(snapshot, dtype="float32")
    arguments = ("acme/tiny", "--revision", commit, "--memory", "1GiB")
    env = {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}

    announced = plan(*arguments, env=env)
    assert announced["source"] == "config"
    assert "HF_HUB_OFFLINE" in announced["source_note"]
    assert "config.json alone" in run("plan", *arguments, env=env).stdout

    shutil.copy(model / "model.safetensors", snapshot)
    stored = plan(*arguments, env=env)
    assert stored["source"] == "headers"
    assert stored["ranks"] == plan(model, "--memory", "1GiB")["ranks"]
    assert stored["ranks"][0]["weight_bytes"] < 0.6 * announced["ranks"][0]["weight_bytes"]


def test_a_container_is_planned_from_its_headers(model: Path, tmp_path: Path) -> None:
    for folder, name in [("tensors", "model.safetensors"), ("metadata", "config.json")]:
        (tmp_path / folder).mkdir()
        shutil.copy(model / name, tmp_path / folder)
    identity = {
        "schema": "lil-mxfp4-csf-checkpoint/1",
        "codec": "row-base-offset1-u24-exceptions/1",
        "family": "qwen3_moe",
    }
    manifest = identity | {"shards": [{"file": "model.safetensors"}]}
    contract = identity | {"source_names": {"lm_head.weight": "model.safetensors"}}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    (tmp_path / "build-contract.json").write_text(json.dumps(contract))
    report = plan(tmp_path, "--memory", "1GiB")
    assert report["source"] == "headers"
    assert report["ranks"] == plan(model, "--memory", "1GiB")["ranks"]
