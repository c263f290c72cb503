"""What takes the emulated GPU minutes."""

import json
from dataclasses import replace

import pytest

from support.accuracy import PRECISIONS, compare, follow, serve_at
from support.cases import SMOLLM2_CASES, read_cases
from support.cluster import EMULATED_TIMEOUT, binary
from support.gpu_kit import STAGES, results_in, run_kit, unpack_kit

# One emulated GEMM over the vocabulary can take a minute.
PATIENT = ("--stall-timeout", 600, "--link-timeout", 600)


@pytest.mark.parametrize("precision", PRECISIONS, ids=str)
def test_smollm2_agrees_with_transformers(smollm2, emulated, precision):
    cases = read_cases(SMOLLM2_CASES)
    flags = ("--device", "cuda", "--kernels", "tuned", *PATIENT)
    with serve_at(precision, smollm2, 2, *flags) as started:
        server = replace(started, timeout=EMULATED_TIMEOUT)
        got = [follow(server, case) for case in cases]
        status = server.status()
        assert "passed over" not in server.process.stderr
    assert status["epoch"] == 1 and {worker["gpu"] for worker in status["workers"]} == {"Emulator"}
    comparison = compare(got, cases)
    print(comparison)
    assert not comparison.problems(precision)


def test_the_kit_runs_to_its_end(tmp_path):
    build = binary().parent
    kit = unpack_kit(
        build / "emulated/ringlet", build / "tests/kernels/cuda/emulated_test", tmp_path
    )
    # NCCL cannot drive an emulated GPU, so a file that does not load hides the real one.
    (kit / "lib/libnccl.so.2").touch()
    out = tmp_path / "out"
    result = run_kit(kit, out, "--small", "--limit", "900")
    print(result.stdout)
    rows = results_in(result.stdout)
    assert list(rows) == STAGES
    for stage in ("tests", "qualify", "exact", "slice", "timings", "shard"):
        assert rows[stage][0] == "passed", (out / f"{stage}.log").read_text()
    # Eight workers do not fit in the emulator's 16 GiB, which is no fault of a GPU's.
    assert rows["exact"][1] == "8 passed, 1 skipped"
    checks = json.loads((out / "slice.json").read_text())["checks"]
    assert [check["result"] for check in checks] == ["passed"] * 4 + ["skipped"] * 2
    assert len(json.loads((out / "timings.json").read_text())["measurements"]) == 18
    shard = json.loads((out / "shard.json").read_text())
    assert "dense-decode=" in shard["kernels"]
    assert shard["candidates"]["experts-prefill"]["block-scaled"]["result"] == "sound"
    steps = [each for each in shard["measurements"] if "tokens_per_second" in each]
    assert len(steps) == 2
    for step in steps:
        shares = {each["name"]: each.get("share_of_roofline") for each in step["operations"]}
        assert shares["ExpertsUp"] > 0 and shares["AttendAndPrepare"] > 0, shares
