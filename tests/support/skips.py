"""A pytest plugin that fails a skip which the file in RINGLET_EXPECTED_SKIPS does not list.

It also tells tests/tools/cached.sh of a skip whose cause may be gone at the next run.
"""

import os
import re
from collections.abc import Generator
from pathlib import Path
from typing import TypeVar

import pytest

Report = TypeVar("Report", pytest.TestReport, pytest.CollectReport)
PASSING_CAUSE = re.compile("download|Hub|not allowed")


def _guarded(report: Report) -> Report:
    if not (report.skipped and isinstance(report.longrepr, tuple)):
        return report
    reason = report.longrepr[2]
    if (incomplete := os.environ.get("RINGLET_INCOMPLETE")) and PASSING_CAUSE.search(reason):
        Path(incomplete).write_text(reason)
    if path := os.environ.get("RINGLET_EXPECTED_SKIPS"):
        lines = Path(path).read_text().splitlines()
        if not any(line in reason for line in lines if line and not line.startswith("#")):
            report.outcome = "failed"
            report.longrepr = f"This skip is not in {path}: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    return _guarded((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    return _guarded((yield))
