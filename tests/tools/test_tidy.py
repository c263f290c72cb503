"""tidy.py saves time by skipping files, and must never skip one that could have a finding."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support.cluster import ROOT

FINDING = "typedef int Count;\n"  # modernize-use-using


class Checkout:
    def __init__(self, root):
        self.root = root
        for folder in ("core", "build", ".ci"):
            (root / folder).mkdir(parents=True)
        shutil.copy(ROOT / ".clang-tidy", root)
        self.append(".gitignore", "/build/\n")
        self.append("core/a.h", "#pragma once\n")
        self.append("core/a.cc", '#include "core/a.h"\n')
        self.append("core/b.cc", "\n")
        self.append("build/core.unity.cc", '#include "core/b.cc"\n')
        commands = [
            {
                "directory": f"{root}/build",
                "file": str(source),
                "command": f"g++ -I{root} -std=c++20 -o unit.o -c {source}",
            }
            for source in (root / "core/a.cc", root / "build/core.unity.cc")
        ]
        self.append("build/compile_commands.json", json.dumps(commands))
        self.git("init")
        self.commit()

    def append(self, name, text):
        with (self.root / name).open("a") as file:
            file.write(text)

    def git(self, *args):
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *author, *args], cwd=self.root, check=True, timeout=60)

    def commit(self):
        self.git("add", ".")
        self.git("commit", "--no-gpg-sign", "--message", "Change")

    def tidy(self, *args, cache="cache"):
        return subprocess.run(
            [sys.executable, ROOT / "tests/tools/tidy.py", "build", *args],
            cwd=self.root,
            env={**os.environ, "XDG_CACHE_HOME": str(self.root.parent / cache)},
            capture_output=True,
            text=True,
            timeout=120,
        )


@pytest.fixture
def passed(tmp_path):
    """A checkout in which everything has passed."""
    checkout = Checkout(tmp_path / "first")
    assert checkout.tidy("--all").returncode == 0
    checkout.commit()
    return checkout


def test_nothing_is_checked_at_the_base(passed):
    assert "0 to check, 0 cached" in passed.tidy(cache="empty").stdout


def test_passes_are_shared_between_checkouts(passed, tmp_path):
    assert "0 to check, 2 cached" in Checkout(tmp_path / "second").tidy().stdout


@pytest.mark.parametrize("name", ["core/a.h", "core/b.cc"])
def test_a_finding_fails_before_and_after_its_commit(passed, name):
    passed.append(name, FINDING)
    before = passed.tidy()
    passed.commit()
    for result in (before, passed.tidy("--all"), passed.tidy()):
        assert result.returncode == 1
        assert "1 to check" in result.stdout
        assert "modernize-use-using" in result.stdout


def test_a_new_config_checks_everything_again(passed):
    passed.append(".clang-tidy", "# Changed.\n")
    assert "2 to check" in passed.tidy().stdout


def test_an_unknown_base_checks_everything(passed):
    (passed.root / ".ci/tidy-base").write_text("1" * 40)
    assert "2 to check" in passed.tidy(cache="empty").stdout


def test_uncommitted_work_does_not_move_the_base(passed):
    base = (passed.root / ".ci/tidy-base").read_text()
    passed.append("core/b.cc", "// Changed.\n")
    assert passed.tidy("--all").returncode == 0
    assert (passed.root / ".ci/tidy-base").read_text() == base
