"""Packs, unpacks and runs the GPU kit as its user would."""

import os
import re
import subprocess
from pathlib import Path

from support.cluster import ROOT, TIMEOUT, Environment

STAGES = ["tests", "memcheck", "racecheck", "qualify", "exact", "slice", "timings", "shard"]
STAGE_LIMIT = 480


def unpack_kit(program: Path, gpu_test: Path, folder: Path) -> Path:
    archive, place = folder / "kit.tar.gz", folder / "some where"
    place.mkdir()
    pack = ROOT / "deploy/gpu-kit/pack.sh"
    subprocess.run([pack, program, gpu_test, archive], check=True, timeout=TIMEOUT)
    subprocess.run(["tar", "-C", place, "-xf", archive], check=True, timeout=TIMEOUT)
    return place / "ringlet-gpu-kit"


def run_kit(
    kit: Path, out: Path, *args: str, env: Environment = None
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [str(kit / "run.sh"), "--out", str(out), *args],
        cwd=kit.parent,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=len(STAGES) * STAGE_LIMIT + TIMEOUT,
    )


def results_in(table: str) -> dict[str, tuple[str, str]]:
    """Each stage's result and detail."""
    rows = re.findall(r"^([a-z]+) +(\w+) +\d+  (.*)$", table, re.MULTILINE)
    return {stage: (result, detail) for stage, result, detail in rows}
