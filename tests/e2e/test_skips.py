"""Under STRICT=ON, a skip that is not expected is a failure."""

import os
import subprocess
import sys

import pytest

from support.cluster import ROOT, TIMEOUT, binary


def status_with(expected, tmp_path, *command):
    listing = tmp_path / "expected.txt"
    listing.write_text(f"# A comment, and an empty line.\n\n{expected}\n")
    variables = {
        "RINGLET_EXPECTED_SKIPS": str(listing) if expected else "",
        "RINGLET_EMULATED_GPUS": "0",
        "CUDA_VISIBLE_DEVICES": "",
    }
    return subprocess.run(command, env=os.environ | variables, timeout=TIMEOUT).returncode


@pytest.mark.parametrize(("expected", "status"), [("", 77), ("no GPU", 77), ("no disk", 1)])
def test_in_cpp(expected, status, tmp_path):
    program = binary().parent / "tests/kernels/cuda/gpu_test"
    assert status_with(expected, tmp_path, program, "--gtest_filter=*BenchmarksRun") == status


@pytest.mark.parametrize(("expected", "fails"), [("", False), ("no GPU", False), ("no disk", True)])
@pytest.mark.parametrize(
    "source",
    [
        "def test(): pytest.skip('no GPU')",
        "pytestmark = pytest.mark.skipif(True, reason='no GPU')\ndef test(): pass",
        "pytest.skip('no GPU', allow_module_level=True)",
    ],
)
def test_in_python(source, expected, fails, tmp_path):
    (tmp_path / "test_skipping.py").write_text(f"import pytest\n{source}\n")
    (tmp_path / "test_passing.py").write_text("def test(): pass\n")
    command = (sys.executable, "-m", "pytest", "-c", ROOT / "pyproject.toml", tmp_path)
    assert (status_with(expected, tmp_path, *command) != 0) == fails
