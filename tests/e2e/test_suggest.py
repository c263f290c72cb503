"""`ringlet doctor --suggest` on saved reports of Sparks. tests/fabric gives it real cables."""

import json

import pytest

from support import netplan
from support.cluster import ROOT, assert_refused, run

RING = [(("a", 0), ("b", 1)), (("b", 0), ("c", 1)), (("c", 0), ("a", 1))]


def sparks(wires):
    """By name. Each port is two interfaces, and all on a wire hear each other."""
    nodes = {}
    for number, name in enumerate("cab"):
        ends = [
            {"interface": f"{stem}s0f{port}np{port}", "roce": True, "enabled": True}
            | {"beacon": 1 + 10 * number + 2 * port + function}
            for port in (0, 1)
            for function, stem in enumerate(("enp1", "enP2p1"))
        ]
        nodes[name] = {"name": name, "host_id": name, "cable_ends": ends, "subnets": []}
    for wire in wires:
        ends = [nodes[name]["cable_ends"][2 * port + f] for name, port in wire for f in (0, 1)]
        for end in ends:
            end.update(up=True, heard=[999, *(other["beacon"] for other in ends)])
    return nodes


@pytest.fixture
def suggest(tmp_path):
    def on(nodes):
        report = {"format": 1, "transport": "auto", "probes": [], "nodes": [*nodes.values()]}
        (tmp_path / "report.json").write_text(json.dumps(report))
        return run("doctor", "--suggest", "--from", tmp_path / "report.json")

    return on


def addresses(result, folder):
    assert result.returncode == 0, result
    return {
        node: {
            name: address for name, (address, _) in netplan.generate(text, folder / node).items()
        }
        for node, text in netplan.files_in(result.stdout).items()
    }


def test_three_sparks_pair_like_interface_with_like(suggest, tmp_path):
    nodes = sparks(RING)
    nodes["second worker"] = nodes["a"] | {"cable_ends": []}
    nodes["b"]["cable_ends"].reverse()
    found = addresses(suggest(nodes), tmp_path)
    assert found["a#0"] == {
        "enp1s0f0np0": "10.77.0.1/24",
        "enP2p1s0f0np0": "10.77.1.1/24",
        "enp1s0f1np1": "10.77.2.1/24",
        "enP2p1s0f1np1": "10.77.3.1/24",
    }
    assert found["b"] == {
        "enp1s0f1np1": "10.77.0.2/24",
        "enP2p1s0f1np1": "10.77.1.2/24",
        "enp1s0f0np0": "10.77.4.1/24",
        "enP2p1s0f0np0": "10.77.5.1/24",
    }


def test_a_switch_gets_a_subnet_for_each_function_outside_a_vpn(suggest, tmp_path):
    nodes = sparks([[(name, 0) for name in "abc"]])
    nodes["b"]["subnets"] = [{"interface": "vpn", "address": "10.0.0.0", "prefix_length": 8}]
    assert addresses(suggest(nodes), tmp_path) == {
        name: {"enp1s0f0np0": f"172.27.0.{host}/24", "enP2p1s0f0np0": f"172.27.1.{host}/24"}
        for host, name in enumerate("abc", 1)
    }


def test_an_open_ring_is_addressed_with_a_note(suggest):
    result = suggest(sparks(RING[:2]))
    assert result.returncode == 0
    assert "# Note: The ring is open: only one cable was found at a and at c." in result.stdout


def silence(end, **facts):
    end.update(beacon=0, heard=[], **facts)


@pytest.mark.parametrize(
    ("wires", "change", "saying"),
    [
        (RING[:1], lambda ends: None, "No cables were found that lead from a to c."),
        (
            RING[1:2],
            lambda ends: silence(ends[0], enabled=False),
            "`sudo ip link set enp1s0f0np0 up`",
        ),
        (RING, lambda ends: silence(ends[1], up=False), "they do not pair off"),
        (
            RING[:2],
            lambda ends: ends[2].update(up=True),
            "enp1s0f1np1 on a has a link, but hears no",
        ),
        (RING, lambda ends: ends[0].update(management=True), "joined through enp1s0f0np0 on a"),
        (RING, lambda ends: ends[0].update(interface="x: {y"), "Rename it."),
    ],
    ids=["apart", "switched-off", "odd", "silent", "management", "name"],
)
def test_it_says_why_and_does_not_guess(suggest, wires, change, saying):
    nodes = sparks(wires)
    change(nodes["a"]["cable_ends"])
    result = suggest(nodes)
    assert result.returncode == 1 and "ethernets" not in result.stdout
    assert saying in " ".join(result.stdout.split())


def test_a_host_name_stays_in_its_comment(suggest, tmp_path):
    nodes = sparks(RING)
    nodes["b"]["name"] = "b\nbroken: [\u2028\x1b[2J"
    assert len(netplan.generate(netplan.files_in(suggest(nodes).stdout)["a"], tmp_path)) == 4


def test_with_no_subnet_free_it_says_so(suggest):
    nodes = sparks(RING)
    nodes["a"]["subnets"] = [
        {"address": f"{block}.0.0.0", "prefix_length": 8, "route": True} for block in (10, 172, 192)
    ]
    result = suggest(nodes)
    assert (result.returncode, result.stdout) == (1, "") and "too few subnets" in result.stderr


def test_it_needs_beacons_and_several_machines():
    older = ROOT / "tests/data/fabric/four_sparks.format1.json"
    assert_refused("doctor", "--suggest", "--from", older, saying="--suggest --json")
    assert_refused("doctor", "--suggest", saying="each of the ring's machines")
    assert_refused("doctor", "--suggest", "--local", "--workers", 2, saying="without --local")
