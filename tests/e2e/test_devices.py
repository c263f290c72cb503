"""The choice of device, and the program with an emulated GPU in place of CUDA's runtime."""

import ctypes.util
import json
import os
import signal
import time

import pytest

from support.accuracy import FLOAT32, PRECISIONS, compare, complete, serve_at
from support.cases import MODELS, read_cases
from support.cluster import (
    FREE_PORTS,
    Process,
    Server,
    assert_refused,
    binary,
    run,
    sanitized,
    serve,
)
from support.traces import assert_whole_steps

WHY_NO_GPU = "(driver is missing|no GPU is visible|no CUDA back end)"


@pytest.fixture
def emulated(monkeypatch):
    folder = binary().parent / "emulated"
    if not (folder / "ringlet").exists():
        pytest.skip("the emulator needs the headers of the CUDA toolkit")
    monkeypatch.setenv("RINGLET_BUILD", str(folder))
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")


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
    if sanitized() or not ctypes.util.find_library("nccl"):
        pytest.skip("needs libnccl, which leaks when it fails, and so no sanitizer")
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
        got = [complete(server, c.prompt_token_ids, len(c.token_ids), temperature=0) for c in cases]
    assert not compare(got, cases).problems(precision)


def test_workers_take_the_gpus_in_turn_and_fall_back_from_nccl(emulated, model):
    if sanitized():
        pytest.skip("libnccl leaks when it fails")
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


def test_a_gpu_is_traced_kernel_by_kernel(emulated, model, tmp_path):
    file = tmp_path / "trace.json"
    with serve(model, 2, "--device", "cuda", "--transport", "shm", "--trace", file) as server:
        server.generate([1, 2, 3], max_tokens=4, ignore_eos=True)
        assert_whole_steps(file, ranks=2, steps=4)
