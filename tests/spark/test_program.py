"""The program as a DGX Spark would build it. `make check-spark` builds it."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from spark.qemu import BUILD, wrap_ringlet
from support.accuracy import DEFAULT, compare, follow, serve_at
from support.cases import SMOLLM2, SMOLLM2_CASES, read_cases
from support.cluster import EMULATED_TIMEOUT, ROOT, TIMEOUT, assert_refused, run

PROGRAM = BUILD / "ringlet"
KERNEL_FILES = 7  # Those that are compiled apart, and the rest as one.


@pytest.fixture(scope="module")
def in_qemu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qemu")
    wrap_ringlet(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RINGLET_BUILD", str(folder))
        patch.delenv("RINGLET_CPU_KERNELS", raising=False)
        yield


@pytest.fixture(scope="module")
def smollm2(in_qemu):
    """Unlike other suites, this one fails without the download: little else would be left."""
    result = run("pull", SMOLLM2, env={"HF_HUB_OFFLINE": "1"})
    if result.returncode != 0:
        result = run("pull", SMOLLM2, timeout=EMULATED_TIMEOUT)
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.strip())


def cuobjdump(*options):
    command = [ROOT / ".cache/cuda-spark/bin/cuobjdump", *options, PROGRAM]
    return subprocess.check_output(command, text=True, timeout=TIMEOUT)


def test_it_has_the_kernels_for_every_gpu():
    machine_code = re.findall(r"\.(sm_\w+)\.cubin", cuobjdump("--list-elf"))
    assert sorted(machine_code) == sorted(["sm_90a", "sm_120a", "sm_121a"] * KERNEL_FILES)
    assert re.findall(r"\.(sm_\w+)\.ptx", cuobjdump("--list-ptx")) == ["sm_80"] * KERNEL_FILES


def test_the_driver_is_not_told_to_fail_on_a_spill():
    """It compiles the PTX with the options that are stored beside it."""
    options = re.findall(r"^ptxasOptions = (.*)", cuobjdump("--dump-ptx"), re.MULTILINE)
    assert len(options) == KERNEL_FILES
    assert not [each for each in options if re.search("warn|werror", each, re.IGNORECASE)]
    assert not re.findall(rb"warn-on-spills|warning-as-error", PROGRAM.read_bytes())


def test_it_has_nccl():
    assert re.search(rb"ncclCommInitRank", PROGRAM.read_bytes())


def test_the_cuda_runtime_starts_and_misses_only_the_driver(in_qemu):
    assert_refused(
        "worker", "--join", "127.0.0.1:1", "--device", "cuda", saying="driver is missing"
    )


def test_smollm2_agrees_on_two_workers_with_neon(smollm2):
    cases = read_cases(SMOLLM2_CASES)
    with serve_at(DEFAULT, smollm2, 2, "--threads", 1) as started:
        server = replace(started, timeout=EMULATED_TIMEOUT)
        assert [worker["device"] for worker in server.status()["workers"]] == ["cpu-neon-i8mm"] * 2
        completions = [follow(server, case) for case in cases]
    comparison = compare(completions, cases)
    print(comparison)
    assert not comparison.problems(DEFAULT)
