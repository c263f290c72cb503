"""Compiles every source file of a build for aarch64, which is what a DGX Spark is.

Nothing is linked, so the host's library headers will do.
"""

import argparse
import os
import sys
import sysconfig
import tempfile
from pathlib import Path

from compile_database import Unit, count_failures, read_units

COMPILER = "aarch64-linux-gnu-g++"
HOST_HEADERS = ("/usr/include", f"/usr/include/{sysconfig.get_config_var('MULTIARCH')}")
# As kernels/CMakeLists.txt has them in a native build.
EXTENSIONS = {
    "simd_neon_dotprod.cc": ["-march=armv8.2-a+dotprod"],
    "simd_neon_i8mm.cc": ["-march=armv8.2-a+dotprod+i8mm+bf16"],
}


def cross_compile(unit: Unit, level: str, output: Path) -> str | None:
    """Returns the compiler's complaint, if it fails."""
    flags = [flag for flag in unit.flags if not flag.startswith(("-m", "-O"))]
    flags += [f"-idirafter{folder}" for folder in HOST_HEADERS]
    flags += EXTENSIONS.get(unit.source.name, [])
    os.environ.update(CCACHE_BASEDIR=str(Path.cwd()), CCACHE_NOHASHDIR="1")
    result = unit.run("ccache", COMPILER, *flags, level, "-c", unit.source, "-o", output)
    return result.stderr if result.returncode else None


def compile_unit(unit: Unit) -> str | None:
    with tempfile.TemporaryDirectory() as scratch:
        return cross_compile(unit, "-O0", Path(scratch) / "unit.o")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder in which everything has been built")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()

    units = read_units(args.build)
    failures = count_failures(compile_unit, units, args.jobs)
    print(f"aarch64: {len(units) - failures} of {len(units)} files compile")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
