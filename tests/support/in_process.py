"""Completions from a cluster whose ranks are threads: tests/worker/ring/probe.cc."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from support.cases import Completion
from support.cluster import SANITIZER_REPORT, TIMEOUT, build_folder


@dataclass(frozen=True)
class Request:
    prompt: list[int]
    max_tokens: int
    sampling: Mapping[str, float] = field(default_factory=lambda: {"temperature": 0})


def complete_in_process(
    model: Path, workers: int, flags: Sequence[object], requests: Sequence[Request]
) -> list[Completion]:
    """As `accuracy.complete` gives them, one request after another, from a server with `flags`."""
    probe = build_folder() / "tests/worker/ring_probe"
    assert probe.is_file(), f"{probe} is missing: build ring_probe, or set RINGLET_BUILD"
    lines = [{"prompt": r.prompt, "max_tokens": r.max_tokens, **r.sampling} for r in requests]
    result = subprocess.run(
        [str(part) for part in (probe, model, "--workers", workers, *flags)],
        input="".join(json.dumps(line) + "\n" for line in lines),
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert result.returncode == 0 and not SANITIZER_REPORT.search(result.stderr), result.stderr
    completions = [
        Completion(request.prompt, **json.loads(line))
        for request, line in zip(requests, result.stdout.splitlines(), strict=True)
    ]
    assert [len(each.token_ids) for each in completions] == [r.max_tokens for r in requests]
    return completions
