"""A ring chooses its kernels at start-up, here on emulated GPUs."""

import json
import re

import pytest

from support.cluster import FREE_PORTS, Process, Server, assert_refused, run, serve, wait_until


def logged_choice(process):
    def found():
        return re.search(r"runs with --kernels (\S+)\n", process.stderr)

    wait_until(found, lambda: process.describe("logged no choice"))
    return found()[1]


@pytest.fixture
def caches(emulated, tmp_path):
    return tmp_path / "ringlet/kernels"


def test_the_choice_is_logged_and_kept_for_the_next_start(model, caches):
    choices = []
    for _ in range(2):
        with serve(model, 1, "--max-num-batched-tokens", 4) as server:
            server.generate([1], max_tokens=1)
            (file,) = caches.iterdir()
            choices.append((logged_choice(server.process), file.read_text()))
    assert choices[0] == choices[1]  # No timing would repeat to the last digit.
    kept = json.loads(choices[0][1])
    assert kept["format"] == 1 and kept["candidates"]["dense-decode"]["tuned"]["seconds"] > 0


def test_a_faulty_instruction_on_one_worker_turns_all_from_it(model, caches):
    flags = ("--workers", 2, "--kernels", "general,dense-decode=block-scaled,attention=tuned")
    with Process("coordinator", model, *flags, *FREE_PORTS) as coordinator:
        server = Server(coordinator, coordinator.wait_for_port())
        join = ("worker", "--join", f"127.0.0.1:{server.port}")
        faulty = {"RINGLET_EMULATED_BAD_MMA": "1"}
        with Process(*join) as sound, Process(*join, env=faulty) as broken:
            coordinator.wait_for_line("Ready")
            assert len(server.generate([1], max_tokens=3, ignore_eos=True)["token_ids"]) == 3
            assert logged_choice(sound) == logged_choice(broken)
            assert re.match("dense-decode=general,.*attention=tuned", logged_choice(sound))
            assert "disagrees with its software twin" in broken.stderr
            assert "passed over" not in sound.stderr


def test_exact_mode_tries_no_candidate(model, caches):
    with serve(model, 1, "--exact", "--kernels", "tuned") as server:
        server.generate([1], max_tokens=1)
        assert "kernels" not in server.process.stderr and not caches.exists()


def test_a_wrong_name_is_refused_with_the_right_ones(model):
    assert_refused("serve", model, "--kernels", "fast", saying="auto, general, tuned")


def test_a_cpu_has_no_shard_to_time(tmp_path):
    receipt = tmp_path / "receipt.json"
    run("qualify", "--device", "cpu", "--only", "shard", "--receipt", receipt)
    assert [check["result"] for check in json.loads(receipt.read_text())["checks"]] == ["skipped"]
