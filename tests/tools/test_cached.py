"""cached.sh saves time by skipping a command, and must never skip one that could fail."""

import os
import subprocess
import sys

import pytest

from support.cluster import ROOT


@pytest.fixture
def runs(tmp_path):
    """Gives the exit status, and whether the command ran."""
    (tmp_path / "data").mkdir()
    (tmp_path / "data/case.json").write_text("1")
    (tmp_path / "program").write_text("1")

    def run(script="", **variables):
        inputs = ["program", "data", "optional", "named.cc"]
        result = subprocess.run(
            [ROOT / "tests/tools/cached.sh", *inputs, "--", "sh", "-c", f"echo RAN; {script}"],
            cwd=tmp_path,
            env={**os.environ, "RINGLET_PASSES": str(tmp_path / "passes"), **variables},
            capture_output=True,
            text=True,
            timeout=60,
        )
        return result.returncode, result.stdout.startswith("RAN")

    return run


def test_a_pass_is_remembered(runs):
    assert [runs(), runs()] == [(0, True), (0, False)]


@pytest.mark.parametrize("status", [1, 77])
def test_a_failure_or_a_skip_is_not(runs, status):
    assert [runs(f"exit {status}") for _ in range(2)] == [(status, True)] * 2


@pytest.mark.parametrize(
    "name", ["program", "data/case.json", "data/new case.json", "optional", "named.cc"]
)
def test_a_changed_input_runs_it_again(runs, tmp_path, name):
    runs()
    (tmp_path / name).write_text("2")
    assert runs() == (0, True)


@pytest.mark.parametrize("name", ["RC_PARAMS", "GTEST_FILTER", "RINGLET_CPU_KERNELS"])
def test_so_does_a_variable_or_another_command(runs, name):
    runs()
    assert [runs(**{name: "other"}), runs("true")] == [(0, True)] * 2


def test_an_input_that_changes_during_the_run_is_not_trusted(runs, tmp_path):
    runs("echo 2 >program")
    (tmp_path / "program").write_text("1")
    assert runs("echo 2 >program") == (0, True)


@pytest.mark.parametrize(("reason", "again"), [("cannot download", True), ("no GPU", False)])
def test_a_suite_that_missed_a_download_runs_again(runs, tmp_path, reason, again):
    (tmp_path / "test_it.py").write_text(f"import pytest\ndef test(): pytest.skip({reason!r})\n")
    suite = f"{sys.executable} -m pytest -c {ROOT}/pyproject.toml test_it.py"
    assert [runs(suite, RINGLET_EXPECTED_SKIPS="") for _ in range(2)] == [(0, True), (0, again)]


def test_with_no_folder_for_passes_it_always_runs(runs):
    assert [runs(RINGLET_PASSES="") for _ in range(2)] == [(0, True)] * 2
