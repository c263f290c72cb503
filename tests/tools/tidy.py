"""Runs clang-tidy on each source that changed, or includes a header that changed.

A change is a difference between the working tree and the commit in .ci/tidy-base, at which
everything passed. Passes are also cached by content. Run this from the root of the repository.
"""

import argparse
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compile_database import TIMEOUT, Unit, count_failures, read_units

# Version 22 skips system headers, which makes it three times quicker. Ubuntu 24.04 lacks it.
CLANG_TIDY = "clang-tidy-22" if shutil.which("clang-tidy-22") else "clang-tidy-19"
BASE_FILE = Path(".ci/tidy-base")
CONFIG = Path(".clang-tidy")
# The flags are GCC's, and warnings are its job.
OPTIONS = ("--quiet", "--extra-arg=-Wno-error", "--extra-arg=-Wno-unknown-warning-option")


def output_of(*command: str) -> str:
    return subprocess.run(
        command, check=True, capture_output=True, text=True, timeout=TIMEOUT
    ).stdout


def git_files(command: str, *args: str) -> set[Path]:
    names = output_of("git", command, "-z", *args).split("\0")
    return {Path(name).resolve() for name in names if name}


def changed_since(commit: str) -> set[Path]:
    untracked = git_files("ls-files", "--others", "--exclude-standard")
    return untracked | git_files("diff", "--name-only", commit, "--")


def changed_since_base() -> set[Path] | None:
    """None if anything may have changed."""
    try:
        changed = changed_since(BASE_FILE.read_text().strip())
    except (FileNotFoundError, subprocess.CalledProcessError):
        return None
    return None if CONFIG.resolve() in changed else changed


def record_base() -> None:
    changed = changed_since_base()
    if changed_since("HEAD") - {BASE_FILE.resolve()}:
        print(f"{BASE_FILE} stays as it is, since there is uncommitted work.")
    elif changed is None or changed - {BASE_FILE.resolve()}:
        BASE_FILE.write_text(output_of("git", "rev-parse", "HEAD"))
        print(f"Commit the new {BASE_FILE}, so that `make lint` starts from here.")


def inputs_of(unit: Unit) -> set[Path]:
    """The source and every header that it reaches, except those of the system."""
    result = unit.run(unit.compiler, *unit.flags, "-MM", unit.source)
    if result.returncode:
        sys.exit(f"{unit.source} does not preprocess:\n{result.stderr}")
    _, *names = shlex.split(result.stdout.replace("\\\n", " "))
    return {(unit.directory / name).resolve() for name in names}


class PassCache:
    """Remembers passes across checkouts and build folders, wherever they are."""

    def __init__(self, build: Path) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._folder = home / "ringlet" / "clang-tidy"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._build = build
        version = output_of(CLANG_TIDY, "--version").partition("\n")[0]  # The rest names the CPU.
        self._tool = [version, *OPTIONS, CONFIG.read_text()]

    def marker(self, unit: Unit, inputs: Iterable[Path]) -> Path:
        """A file that exists if the unit has passed with these contents."""
        contents = sorted(
            (self._portable(str(path)), hashlib.sha256(path.read_bytes()).hexdigest())
            for path in inputs
        )
        key = repr((self._tool, [self._portable(flag) for flag in unit.flags], contents))
        return self._folder / hashlib.sha256(key.encode()).hexdigest()

    def _portable(self, text: str) -> str:
        return text.replace(str(self._build), "<build>").replace(str(Path.cwd()), "<root>")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder in which everything has been built")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--all", action="store_true", help=f"check all, and update {BASE_FILE}")
    args = parser.parse_args()
    build = args.build.resolve()

    units = [unit for unit in read_units(build) if not unit.source.resolve().is_relative_to(build)]
    with ThreadPoolExecutor(args.jobs) as pool:
        inputs = dict(zip(units, pool.map(inputs_of, units), strict=True))
    changed = None if args.all else changed_since_base()
    if changed is not None:
        if any(path.suffix == ".proto" for path in changed):
            changed |= set(build.rglob("*.pb.h"))
        units = [unit for unit in units if inputs[unit] & changed]

    cache = PassCache(build)
    markers = {unit: cache.marker(unit, inputs[unit]) for unit in units}
    due = [unit for unit in units if not markers[unit].exists()]
    print(f"clang-tidy: {len(due)} to check, {len(units) - len(due)} cached", flush=True)

    def check(unit: Unit) -> str | None:
        result = unit.run(CLANG_TIDY, *OPTIONS, unit.source, "--", *unit.flags)
        if result.returncode:
            return result.stdout + result.stderr
        if cache.marker(unit, inputs[unit]) == markers[unit]:  # Not edited in the meantime.
            markers[unit].touch()
        return None

    if count_failures(check, due, args.jobs):
        return 1
    if args.all:
        record_base()
    return 0


if __name__ == "__main__":
    sys.exit(main())
