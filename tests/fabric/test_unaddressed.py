"""`ringlet doctor --suggest` on rings that are cabled, and have no addresses."""

import ipaddress
from collections import Counter

from fabric.namespaces import COUNT, HUB, SPACES, ip, lay_cables, wait_for_links
from support import netplan
from support.nodes import NAMES, shell

# Root in name only. The build folder need not be readable by another user.
UNPRIVILEGED = ("setpriv", "--bounding-set=-all", "--inh-caps=-all", "--no-new-privs")
SUGGEST = ("doctor", "--suggest", "--transport", "tcp")


def set_ipv6(node, setting, value):
    shell(f"ip netns exec {SPACES[node]} sysctl net/ipv6/conf/{setting}={value}")


def plug_sparks(cables):
    """A bridge stands for each cable, since all four of its interfaces hear each other."""
    for cable, ends in enumerate(cables):
        ip(HUB, f"link add cable{cable} up mtu 9000 type bridge")
        for node, port in ends:
            for function, stem in enumerate(("enp1", "enP2p1")):
                name, plug = f"{stem}s0f{port}np{port}", f"plug{node}{port}{function}"
                far = f"type veth peer name {name} netns {SPACES[node]}"
                ip(HUB, f"link add {plug} up mtu 9000 master cable{cable} {far}")
                ip(SPACES[node], f"link set {name} up")
    wait_for_links(down=0)


def network_settings():
    return [
        shell(f"ip -n {space} -brief -4 address") + shell(f"ip -n {space} link") for space in SPACES
    ]


def apply(output, folder):
    """Returns each node's settings."""
    files = netplan.files_in(output)
    assert set(files) == set(NAMES)
    settings = [netplan.generate(files[name], folder / name) for name in NAMES]
    for space, interfaces in zip(SPACES, settings, strict=True):
        for name, (address, mtu) in interfaces.items():
            ip(space, f"-4 address flush dev {name}", f"address add {address} dev {name}")
            ip(space, f"link set {name} mtu {mtu}")
    return settings


def test_sparks_get_a_subnet_for_each_rail_and_then_form_a_ring(uncabled, tmp_path):
    for node in range(COUNT):
        set_ipv6(
            node, "default/addr_gen_mode", 1
        )  # No link-local address, as under NetworkManager.
        uncabled.start_worker(node, UNPRIVILEGED)
    # Some owners cable like port to like port.
    plug_sparks([((0, 0), (1, 0)), ((1, 1), (2, 1)), ((2, 0), (3, 1)), ((3, 0), (0, 1))])
    ip(SPACES[1], "link add docker0 type bridge", "address add 10.77.0.9/23 dev docker0")
    ip(SPACES[2], "route add 10.77.3.128/25 via 10.99.0.254")
    # As NVIDIA's playbook has it: both of a port's interfaces in one subnet.
    ip(
        SPACES[0],
        "address add 10.77.5.1/24 dev enp1s0f0np0",
        "address add 10.77.5.2/24 dev enP2p1s0f0np0",
    )
    before = network_settings()

    result = uncabled.run(*SUGGEST)
    assert result.returncode == 0, result.stdout + result.stderr
    assert network_settings() == before
    settings = apply(result.stdout, tmp_path)
    subnets = Counter(
        str(ipaddress.ip_interface(address).network)
        for each in settings
        for address, _ in each.values()
    )
    assert subnets == {f"10.77.{third}.0/24": 2 for third in (2, 4, 6, 7, 8, 9, 10, 11)}
    assert (settings[0]["enp1s0f0np0"], settings[1]["enp1s0f0np0"]) == (
        ("10.77.2.1/24", 9000),
        ("10.77.2.2/24", 9000),
    )

    report = uncabled.doctor("--transport", "tcp", "--suggest")
    assert (report["shape"], report["findings"]) == ("ring", [])
    cabled = {frozenset((NAMES[node], NAMES[(node + 1) % COUNT])) for node in range(COUNT)}
    assert {frozenset(link["nodes"]) for link in report["links"]} == cabled
    assert [probe["measured"]["failure"] for probe in report["probes"]] == [""] * 8
    again = report["suggestion"]["files"]
    assert [netplan.generate(again[name], tmp_path / "again" / name) for name in NAMES] == settings


def test_a_node_without_ipv6_is_named_and_its_remedy_works(uncabled, tmp_path):
    lay_cables(addressed=False)
    # A spare NIC on the management network is no cable.
    for node in (0, 1):
        far = f"type veth peer name spare netns {SPACES[node]}"
        ip(HUB, f"link add spare{node} up master switch {far}")
        ip(SPACES[node], "link set spare up")
    wait_for_links(down=0)
    set_ipv6(2, "n2p0/disable_ipv6", 1)
    result = uncabled.run(*SUGGEST)
    said = " ".join(result.stdout.split())
    assert result.returncode == 1 and "network:" not in said
    assert f"Problem: n2p0 on {NAMES[2]} cannot send by IPv6" in said

    shell(f"ip netns exec {SPACES[2]} {said.split('Run `sudo ')[1].split('`')[0]}")
    result = uncabled.run(*SUGGEST)
    settings = apply(result.stdout, tmp_path)
    assert [set(each) for each in settings] == [{f"n{k}p0", f"n{k}p1"} for k in range(COUNT)]
    report = uncabled.doctor("--transport", "tcp")
    assert (report["shape"], report["healthy"]) == ("ring", True)
