"""What `ringlet doctor --suggest` prints, as netplan's own parser reads it."""

import re
import subprocess
from pathlib import Path

import pytest

from support.cluster import ROOT, TIMEOUT

NETPLAN = ROOT / ".cache/netplan"
Settings = dict[str, tuple[str, int]]  # The address and the MTU, by interface.


def files_in(output: str) -> dict[str, str]:
    """By node."""
    files = output.split("---\n")[1:]
    return {text.removeprefix("# ").split(": /etc/netplan/")[0]: text for text in files}


def generate(text: str, root: Path) -> Settings:
    """Has netplan write systemd-networkd's files under `root`, and reads those."""
    if not NETPLAN.is_dir():
        pytest.skip("There is no netplan. `deploy/setup.sh test` fetches it.")
    file = root / "etc/netplan/40-cx7.yaml"
    file.parent.mkdir(parents=True)
    file.touch(0o600)
    file.write_text(text)
    env = {"LD_LIBRARY_PATH": str(next(NETPLAN.glob("lib/*/libnetplan.*")).parent)}
    command = [f"{NETPLAN}/libexec/netplan/generate", f"--root-dir={root}"]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=TIMEOUT)
    assert (result.returncode, result.stderr) == (0, ""), text
    settings = {}
    for unit in root.glob("run/systemd/network/*.network"):
        values = dict(re.findall(r"^(\w+)=(.*)", unit.read_text(), re.MULTILINE))
        settings[values["Name"]] = (values["Address"], int(values["MTUBytes"]))
    return settings
