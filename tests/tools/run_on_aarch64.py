"""Builds the kernel tests for aarch64, and runs them under QEMU on CPUs of three generations."""

import argparse
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compile_database import TIMEOUT, Unit, count_failures, read_units
from compile_for_aarch64 import COMPILER, cross_compile

LIBRARIES = Path(".cache/aarch64").resolve()
TEST_SOURCES = ("tests/kernels/", "tests/support/main.cc")
LIBRARY_SOURCES = ("core/", "kernels/check/", "kernels/cpu/", "kernels/host/", "kernels/reference/")
UNUSED_SOURCES = ("core/event_loop.cc", "core/log.cc")  # They are slow to compile.
# The newest runs every set of kernels. The others show that none is chosen where it cannot run.
CPUS = {
    "max": ("neon-i8mm", "*"),
    "neoverse-n1": ("neon-dotprod", "KernelChecks.*:Simd.The*"),
    "cortex-a72": ("neon", "KernelChecks.*:Simd.The*"),
}


def build_tests(build: Path, jobs: int) -> Path:
    folder = build.resolve() / "aarch64"
    folder.mkdir(exist_ok=True)

    def name(unit: Unit) -> str:
        return os.path.relpath(unit.source)

    def object_of(unit: Unit) -> Path:
        return folder / f"{name(unit).replace('/', '-')}.o"

    def compile_unit(unit: Unit) -> str | None:
        return cross_compile(unit, "-Og" if unit in tests else "-O2", object_of(unit))

    units = [unit for unit in read_units(build) if name(unit) not in UNUSED_SOURCES]
    tests = [unit for unit in units if name(unit).startswith(TEST_SOURCES)]
    library = [unit for unit in units if name(unit).startswith(LIBRARY_SOURCES)]
    if count_failures(compile_unit, tests + library, jobs):
        sys.exit(1)

    archive, program = folder / "libringlet.a", folder / "kernels_test"
    archive.unlink(missing_ok=True)
    subprocess.run(["ar", "rcs", archive, *map(object_of, library)], check=True, timeout=TIMEOUT)
    linked = [f"-L{LIBRARIES}", "-lgmock", "-lgtest", "-lrapidcheck", "-l:libfmt.so.9"]
    command = [COMPILER, *map(object_of, tests), archive, *linked, "-o", program]
    subprocess.run(list(map(str, command)), check=True, timeout=TIMEOUT)
    return program


def passes_on(cpu: str, program: Path) -> bool:
    kernels, tests = CPUS[cpu]
    emulator = ["qemu-aarch64", "-cpu", cpu, "-L", "/usr/aarch64-linux-gnu"]
    result = subprocess.run(
        [*emulator, "-E", f"LD_LIBRARY_PATH={LIBRARIES}", str(program), f"--gtest_filter={tests}"],
        env={**os.environ, "RINGLET_EXPECTED_KERNELS": kernels},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=3 * TIMEOUT,
    )
    summary = result.stdout[result.stdout.rfind("[==========]") :]
    print(f"{cpu}, with {kernels}:\n{result.stdout if result.returncode else summary}", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder that was configured with the tests")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    if platform.machine() == "aarch64":
        print("Skipped: `make test` runs these kernels on this CPU itself.")
        return 0
    if not LIBRARIES.is_dir():
        print("Skipped: `deploy/setup.sh check` fetches aarch64's libraries only on Debian.")
        return 0

    program = build_tests(args.build, args.jobs)
    with ThreadPoolExecutor(args.jobs) as pool:
        return 0 if all(list(pool.map(lambda cpu: passes_on(cpu, program), CPUS))) else 1


if __name__ == "__main__":
    sys.exit(main())
