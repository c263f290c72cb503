"""A cluster whose ranks are threads: tests/worker/ring/probe.cc."""

import contextlib
import json
import select
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support.cluster import SANITIZER_REPORT, STOP_TIMEOUT, TIMEOUT, build_folder


@dataclass(frozen=True)
class InProcessServer:
    probe: subprocess.Popen[str]

    def generate(self, prompt: Sequence[int], **options: object) -> Any:
        """As `Server.generate`, but it always scores the prompt and ignores stop tokens."""
        assert self.probe.stdin and self.probe.stdout
        print(json.dumps({"prompt": prompt, **options}), file=self.probe.stdin, flush=True)
        assert select.select([self.probe.stdout], [], [], TIMEOUT)[0], f"No answer in {TIMEOUT} s"
        return json.loads(self.probe.stdout.readline()) | {"prompt_token_ids": prompt}


@contextlib.contextmanager
def serve_in_process(model: Path, workers: int, *flags: object) -> Iterator[InProcessServer]:
    """It gives the bits that `cluster.serve` gives, for the flags that the probe takes."""
    program = build_folder() / "tests/worker/ring_probe"
    assert program.is_file(), f"{program} is missing: build ring_probe, or set RINGLET_BUILD"
    command = [str(part) for part in (program, model, "--workers", workers, *flags)]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, text=True) as probe,
    ):
        try:
            yield InProcessServer(probe)
            probe.communicate(timeout=STOP_TIMEOUT)
        finally:
            probe.kill()
            log.seek(0)
            print(errors := log.read(), end="")  # pytest shows it beside a failure.
    assert probe.returncode == 0 and not SANITIZER_REPORT.search(errors), errors
