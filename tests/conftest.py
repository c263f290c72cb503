"""Fixtures for the end-to-end, fabric and oracle suites."""

import os
import urllib.request
from collections.abc import Callable
from functools import cache
from pathlib import Path

import pytest

from support.cases import SMOLLM2
from support.cluster import binary, run
from support.signals import give_children_default_signals
from support.synthetic import synthesize

PULL_TIMEOUT = 1800.0


def pytest_configure():
    give_children_default_signals()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Side by side, a file's tests stay in one process, where they share its servers.

    Tests that name a group of their own take longest, and start first."""
    items.sort(key=lambda item: item.get_closest_marker("xdist_group") is None)
    for item in items:
        if item.get_closest_marker("xdist_group") is None:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A small MoE checkpoint, not to be changed."""
    return synthesize(tmp_path_factory.mktemp("model"))


def hub_offers(name: str) -> bool:
    """Asked without Ringlet, so that a broken `ringlet pull` is a failure and not a skip."""
    if os.environ.get("HF_HUB_OFFLINE"):
        return False
    endpoint = os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
    try:
        with urllib.request.urlopen(f"{endpoint}/{name}/resolve/main/config.json", timeout=30):
            return True
    except OSError:
        return False


@pytest.fixture(scope="session")
def pull() -> Callable[[str], Path]:
    """Gives the folder of a published model, or skips the test if it cannot be had."""

    @cache
    def attempt(name: str):
        cached = run("pull", name, env={"HF_HUB_OFFLINE": "1"})
        return cached if cached.returncode == 0 else run("pull", name, timeout=PULL_TIMEOUT)

    def folder(name: str) -> Path:
        result = attempt(name)
        if result.returncode != 0 and not hub_offers(name):
            pytest.skip(f"The Hub does not offer {name} here: {result.stderr.strip()[-300:]}")
        assert result.returncode == 0, result.stderr
        return Path(result.stdout.strip())

    return folder


@pytest.fixture(scope="session")
def smollm2(pull: Callable[[str], Path]) -> Path:
    return pull(SMOLLM2)


@pytest.fixture
def emulated(monkeypatch, tmp_path):
    """Makes `ringlet` the program with an emulated GPU."""
    folder = binary().parent / "emulated"
    if not (folder / "ringlet").exists():
        pytest.skip("The emulator needs the headers of the CUDA toolkit.")
    monkeypatch.setenv("RINGLET_BUILD", str(folder))
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # For its verdicts on kernels.
