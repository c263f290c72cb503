"""The choice of device, and the program with an emulated GPU in place of CUDA's runtime."""

import ctypes.util
import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from support.accuracy import FLOAT32, PRECISIONS, bounds_for, compare, follow, serve_at
from support.cases import MODELS, read_cases
from support.cluster import (
    FREE_PORTS,
    ROOT,
    TIMEOUT,
    Process,
    Server,
    assert_refused,
    binary,
    run,
    sanitized,
    serve,
    wait_until,
)
from support.synthetic import synthesize
from support.traces import assert_whole_steps

WHY_NO_GPU = "(driver is missing|no GPU is visible|no CUDA back end)"


def require_nccl():
    if sanitized():
        pytest.skip("Not under a sanitizer: libnccl leaks when it fails.")
    if not ctypes.util.find_library("nccl"):
        pytest.skip("There is no libnccl.")


def test_auto_takes_the_cpu_and_says_why_once(model):
    with serve(model, 2) as server:
        assert all(worker["device"].startswith("cpu") for worker in server.status()["workers"])
        assert server.status()["collective"] == "ring"
        assert server.process.stderr.count("Computing on the CPU. To use a GPU: ") == 1


def test_cuda_without_a_gpu_is_refused(model, tmp_path):
    for command in (
        ("serve", model, *FREE_PORTS),
        ("worker", "--join", "127.0.0.1:1"),
        ("qualify", "--receipt", tmp_path / "receipt.json"),
    ):
        assert_refused(*command, "--device", "cuda", saying=f"{WHY_NO_GPU}.*--device cpu")
    assert not list(tmp_path.iterdir())


def test_nccl_without_a_gpu_is_refused(model):
    result = run("serve", model, "--workers", 2, "--transport", "nccl", *FREE_PORTS)
    assert result.returncode == 2 and "NCCL needs GPUs" in result.stderr


def test_qualify_writes_a_receipt(tmp_path):
    file = tmp_path / "receipt.json"
    result = run("qualify", "--only", "kernels,models,collectives", "--receipt", file, "--json")
    receipt = json.loads(file.read_text())
    assert [check for check in receipt["checks"] if check["result"] != "passed"] == []
    assert result.returncode == 0 and receipt["passed"] and json.loads(result.stdout) == receipt
    kinds = {check["name"].split()[0] for check in receipt["checks"]}
    assert kinds >= {"Kernel", "tiny-deepseek-v41", "All-reduce"}


def test_qualify_finds_a_bad_path_first(tmp_path):
    assert_refused("qualify", "--device", "cpu", "--receipt", tmp_path, saying="--receipt")


def test_qualify_fails_if_a_check_does_and_carries_on(emulated, tmp_path):
    """NCCL's own library is opened, and cannot work with an emulated GPU."""
    require_nccl()
    file = tmp_path / "receipt.json"
    result = run("qualify", "--only", "collectives", "--receipt", file)
    results = [check["result"] for check in json.loads(file.read_text())["checks"]]
    assert (result.returncode, results) == (1, ["passed", "passed", "failed"]), result
    assert "NCCL cannot be used. On rank 0: NCCL failed to" in result.stdout


@pytest.mark.parametrize("precision", PRECISIONS, ids=str)
@pytest.mark.parametrize("family", ["qwen3_moe", "deepseek_v4"])
def test_an_emulated_gpu_agrees_with_transformers(emulated, family, precision):
    cases = read_cases(MODELS / family)[:2]
    with serve_at(precision, MODELS / family, 3, "--device", "cuda") as server:
        assert {(w["device"], w["gpu"]) for w in server.status()["workers"]} == {
            ("cuda", "Emulator")
        }
        got = [follow(server, case) for case in cases]
    assert not compare(got, cases).problems(bounds_for(precision, family))


def test_workers_take_the_gpus_in_turn_and_fall_back_from_nccl(emulated, model):
    require_nccl()
    with serve(model, 2, *FLOAT32.flags, env={"RINGLET_EMULATED_GPUS": "2"}) as server:
        status = server.status()
        assert status["collective"] == "ring"
        assert status["collective_fallback_reason"].startswith("On rank 0: ")
        assert "NCCL was passed over. On rank 0" in server.process.stderr
        assert len(server.generate([1], max_tokens=3, ignore_eos=True)["token_ids"]) == 3


def test_the_coordinator_passes_its_device_on(emulated, model):
    with Process("coordinator", model, "--device", "cpu", *FREE_PORTS) as coordinator:
        port = coordinator.wait_for_port()
        join = ("worker", "--join", f"127.0.0.1:{port}")
        assert_refused(*join, "--device", "cuda", saying="coordinator has --device cpu")
        with Process(*join):
            coordinator.wait_for_line("Ready")
            assert Server(coordinator, port).status()["workers"][0]["device"].startswith("cpu")


def test_a_worker_whose_kernels_wait_for_a_dead_peer_serves_again(emulated, model):
    flags = ("--workers", 2, "--grpc-port", 0, "--max-model-len", 60000, "--recovery-timeout", 0)
    flags += ("--kernels", "tuned")  # A new worker's timings might choose others.
    with Process("coordinator", model, "--port", 0, *flags) as coordinator:
        server = Server(coordinator, coordinator.wait_for_port())
        join = ("worker", "--join", f"127.0.0.1:{server.port}")
        with Process(*join), Process(*join) as doomed:
            coordinator.wait_for_line("Ready")
            before = server.generate([1], max_tokens=4, temperature=0)["logprobs"]
            with server.open_stream() as client:
                doomed.stop(signal.SIGKILL)
                assert client.wait() == 1
            with Process(*join):
                coordinator.wait_for_line("Ready")
                assert server.generate([1], max_tokens=4, temperature=0)["logprobs"] == before


def test_steps_that_a_gpu_replays_are_progress(emulated, model):
    with serve(model, 1, "--max-model-len", 60000) as server, server.open_stream():
        time.sleep(7)
        status = server.status()
        assert (status["epoch"], status["running_requests"]) == (1, 1)


def test_a_worker_whose_gpu_has_faulted_is_replaced(emulated, model, tmp_path):
    with serve(model, 2, env={"RINGLET_EMULATED_FAULTS": str(tmp_path)}) as server:
        faulted, other = (worker["pid"] for worker in server.status()["workers"])
        (tmp_path / str(faulted)).touch()
        os.kill(other, signal.SIGKILL)
        server.wait_for_status(lambda status: status["epoch"] > 1 and status["state"] == "serving")
        assert faulted not in server.process.still_running()
        assert "Only a new process can help" in server.process.stderr


@pytest.mark.parametrize("unified", [False, True])
def test_unified_memory_is_cleared_of_the_checkpoint(emulated, unified):
    # The build's disk, since a temporary folder may be kept in memory.
    with tempfile.TemporaryDirectory(dir=binary().parent) as folder:
        weights = synthesize(Path(folder)) / "model.safetensors"

        def cached_bytes():
            command = ["fincore", "--bytes", "--noheadings", "--output", "RES", weights]
            return int(subprocess.check_output(command, timeout=TIMEOUT))

        size = len(weights.read_bytes())
        with serve(folder, 1, env={"RINGLET_EMULATED_UNIFIED": "1"} if unified else {}):
            assert cached_bytes() == 0 if unified else cached_bytes() >= size


def test_a_gpu_with_a_display_gives_up_on_a_frozen_peer_before_its_watchdog(emulated, model):
    flags = ("--stall-timeout", 600, "--link-timeout", 600, "--max-model-len", 60000)
    with serve(model, 2, *flags, env={"RINGLET_EMULATED_DISPLAY": "1"}) as server:
        frozen = server.status()["workers"][1]["pid"]
        with server.open_stream():
            os.kill(frozen, signal.SIGSTOP)
            log = server.process
            wait_until(lambda: re.search("nothing moved for 5 s", log.stderr), lambda: log.stderr)
            os.kill(frozen, signal.SIGCONT)


def test_the_sampler_leaves_ptxas_nothing_to_fuse(tmp_path):
    """It may fuse a multiply and an add unless they name their rounding."""
    if sanitized():
        pytest.skip("Not under a sanitizer: that build has no kernels.")
    entries = json.loads((binary().parent / "compile_commands.json").read_text())
    shipped = [
        e for e in entries if "/ringlet_cuda.dir/" in e["command"] and e["file"].endswith(".cu")
    ]
    if not shipped:
        pytest.skip("This build has no CUDA back end.")
    words = shlex.split(shipped[0]["command"])
    flags = [word for word in words[: words.index("-c")] if "generate-code" not in word]
    command = [
        *flags,
        "-arch=compute_80",
        "-ptx",
        ROOT / "kernels/cuda/sampling.cu",
        "-o",
        tmp_path / "out.ptx",
    ]
    subprocess.run(command, check=True, timeout=TIMEOUT)
    ptx = (tmp_path / "out.ptx").read_text()
    assert "mul.rn.f32" in ptx
    assert not re.findall(r"\b(?:add|sub|mul)\.f(?:32|64)\b", ptx)


def test_qualify_holds_a_slice_against_the_cpu(tmp_path):
    flags = ("--only", "slice", "--small", "--json", "--receipt", tmp_path / "r")
    result = run("qualify", *flags, env={"RINGLET_CPU_KERNELS": "portable"})  # Alike on every CPU.
    receipt = json.loads(result.stdout)
    assert receipt["small"] and [check["result"] for check in receipt["checks"]] == ["passed"] * 4


def test_a_gpu_is_traced_kernel_by_kernel(emulated, model, tmp_path):
    file = tmp_path / "trace.json"
    with serve(model, 2, "--device", "cuda", "--transport", "shm", "--trace", file) as server:
        server.generate([1, 2, 3], max_tokens=4, ignore_eos=True)
        assert_whole_steps(file, ranks=2, steps=4)
