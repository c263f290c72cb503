"""The commands of a CMake build, and a way to run a check over them in parallel."""

import json
import re
import shlex
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TIMEOUT = 1200.0  # Seconds, for one tool on one file.


@dataclass(frozen=True)
class Unit:
    source: Path
    directory: Path
    compiler: str
    flags: tuple[str, ...]  # Without the source, the output or -c.

    def run(self, *command: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command, cwd=self.directory, capture_output=True, text=True, timeout=TIMEOUT
        )


def sources_of(file: Path) -> list[Path]:
    """The file itself, or those that a unity file includes."""
    if ".unity." not in file.name:
        return [file]
    return [Path(name).resolve() for name in re.findall(r'#include "(.+)"', file.read_text())]


def read_units(build: Path) -> list[Unit]:
    """Each C++ source by itself, with generated ones, and the kernels as the emulator has them."""
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if entry["file"].endswith(".cc") or "-xc++" in entry["command"]:
            compiler, *words = shlex.split(entry["command"])
            output = words.index("-o")
            del words[output : output + 2]
            flags = tuple(word for word in words if word not in ("-c", entry["file"]))
            for source in sources_of(Path(entry["file"])):
                units.append(Unit(source, Path(entry["directory"]), compiler, flags))
    return units


def count_failures(check: Callable[[Unit], str | None], units: Sequence[Unit], jobs: int) -> int:
    """`check` returns None for a pass, or else a complaint, which is printed."""
    failures = 0
    with ThreadPoolExecutor(jobs) as pool:
        for unit, complaint in zip(units, pool.map(check, units), strict=True):
            if complaint is not None:
                failures += 1
                print(f"{unit.source} failed:\n{complaint}", flush=True)
    return failures
