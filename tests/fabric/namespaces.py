"""Four nodes in network namespaces: a ring of veth pairs, and a bridge for management."""

import contextlib
import ctypes
import os
from collections.abc import Iterator

import pytest

from support.cluster import wait_until
from support.nodes import Nodes, shell

COUNT = 4
HUB = f"ringlet-{os.getpid()}-hub"
SPACES = [f"ringlet-{os.getpid()}-{node}" for node in range(COUNT)]
HUB_ADDRESS = "10.99.0.254"
CLONE_NEWNET = 0x40000000


def enter(space: str) -> None:
    """Moves this thread alone."""
    with open(f"/run/netns/{space}") as handle:
        assert ctypes.CDLL(None).setns(handle.fileno(), CLONE_NEWNET) == 0


def ip(space: str, *commands: str) -> None:
    for command in commands:
        shell(f"ip -n {space} {command}")


def wait_for_links(down: int) -> None:
    """The kernel takes up to a second to publish a link's state."""

    def links() -> str:
        return "".join(
            shell(f"ip -n {space} -brief link show type veth") for space in (HUB, *SPACES)
        )

    wait_until(lambda: sum(line.split()[1] != "UP" for line in links().splitlines()) == down, links)


@contextlib.contextmanager
def make_nodes() -> Iterator[Nodes]:
    if os.geteuid() != 0:
        pytest.skip("Only root can make namespaces.")
    with contextlib.ExitStack() as stack:
        for space in (HUB, *SPACES):
            try:
                shell(f"ip netns add {space}")
            except AssertionError as error:
                if os.environ.get("CI") == "true":
                    raise
                pytest.skip(f"Namespaces are not allowed here: {error}")
            stack.callback(shell, f"ip netns delete {space}")
            ip(space, "link set lo up")
        ip(HUB, "link add switch up type bridge", f"address add {HUB_ADDRESS}/24 dev switch")
        for node, space in enumerate(SPACES):
            name = f"mgmt{node}"
            ip(HUB, f"link add to{node} up master switch type veth peer name {name} netns {space}")
            ip(space, f"address add 10.99.0.{node + 1}/24 dev {name}", f"link set {name} up")
        wait_for_links(down=0)
        hub, *launchers = [("ip", "netns", "exec", space) for space in (HUB, *SPACES)]
        yield stack.enter_context(Nodes(launchers, hub, HUB_ADDRESS))


def lay_cables(addressed: bool = True, count: int = COUNT) -> None:
    for cable in range(count):
        far = (cable + 1) % count
        ip(SPACES[cable], f"link add n{cable}p0 type veth peer name n{far}p1 netns {SPACES[far]}")
        for node, port in ((cable, 0), (far, 1)):
            name = f"n{node}p{port}"
            address = f"10.77.{cable}.{port + 1}/24"
            if addressed:
                ip(SPACES[node], f"address add {address} dev {name}", f"link set {name} mtu 9000")
            ip(SPACES[node], f"link set {name} up")
    wait_for_links(down=0)
