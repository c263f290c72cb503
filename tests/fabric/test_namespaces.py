"""Rings that form among workers in network namespaces."""

import re

import pytest

from fabric.checks import (
    activation_bytes,
    assert_cables_carried_the_prompt,
    assert_in_cable_order,
    assert_same_answer,
    findings_of,
)
from fabric.namespaces import COUNT, SPACES, ip, wait_for_links
from support.nodes import LONG_PROMPT, NAMES


def management_bytes(seen):
    return [seen["sent"][f"mgmt{node}"] for node in range(COUNT)]


@pytest.mark.parametrize("transport", ["tcp", "ucx"])
def test_the_ring_forms_over_the_cables(ring, model, expected, transport):
    with ring.serve(model, "--transport", transport) as server:
        seen = ring.observe(server, LONG_PROMPT)
    assert_in_cable_order(seen["status"], transport)
    assert_same_answer(seen["answer"], expected["long"])
    assert_cables_carried_the_prompt(seen, COUNT)
    assert max(management_bytes(seen)) < activation_bytes(seen) / 4
    assert seen["status"]["findings"] == []


def test_status_shortens_long_host_names_to_fit_80_columns(uncabled, model):
    for node in range(COUNT):
        uncabled.start_worker(
            node, ("sh", "-c", 'hostname "$0" && exec "$@"', f"{'n' * 60}-{node}")
        )
    with uncabled.serve(model, "--transport", "tcp") as server:
        text = server.run("status").stdout
    assert len(set(re.findall(r"n\.\.\.n+-\d", text))) == COUNT and "over-management" in text
    assert max(map(len, text.splitlines())) == 80


def test_auto_falls_back_and_says_why(ring, model):
    with ring.serve(model) as server:
        status, text, log = server.status(), server.run("status").stdout, server.process.stderr
    assert_in_cable_order(status, "ucx")
    reason = "No working RoCE ports join them."
    links = [link for worker in status["workers"] for link in worker["links"]]
    assert {link["fallback_reason"] for link in links} == {reason}
    for output in (text, log):
        assert output.count(f"fell back to ucx. {reason}") == COUNT


@pytest.mark.parametrize("transport", ["verbs", "shm"])
def test_a_transport_asked_for_by_name_is_not_replaced(ring, model, transport):
    result = ring.run(
        "coordinator", model, "--port", 0, "--allow-unauthenticated", "--transport", transport
    )
    assert result.returncode == 1
    assert re.search(f"over {transport}.*--transport auto", result.stderr)
    assert "Ready" not in result.stdout
    assert not any("loaded" in worker.stderr for worker in ring.workers.values())


@pytest.mark.parametrize("transport", ["tcp", "ucx"])
def test_without_cables_the_management_network_carries_a_mesh(uncabled, model, expected, transport):
    with uncabled.serve(model, "--transport", transport) as server:
        seen = uncabled.observe(server, LONG_PROMPT)
    assert [len(worker["links"]) for worker in seen["status"]["workers"]] == [COUNT - 1] * COUNT
    assert_same_answer(seen["answer"], expected["long"])
    assert min(management_bytes(seen)) > activation_bytes(seen)


def test_doctor_draws_the_ring(ring):
    result = ring.run("doctor", "--transport", "tcp")
    assert result.returncode == 0, result.stdout + result.stderr
    picture = "4 nodes, in a ring:\n\n"
    for node in range(COUNT):
        picture += rf"  \[{node}\] {NAMES[node]}\n"
        picture += rf"   \|  tcp: n{node}p0 - n{(node + 1) % COUNT}p1, MTU 9000, .* us, .*b/s\n"
    assert re.fullmatch(picture + rf"  \[0\] {NAMES[0]}\n\nNo problems.\n", result.stdout)


def test_doctor_reports_every_fault_at_once(ring):
    ip(SPACES[0], "link set n0p0 down")
    ip(SPACES[2], "link set n2p0 mtu 1500")
    wait_for_links(down=2)
    report = ring.doctor("--transport", "tcp")
    assert (report["shape"], report["usable"]) == ("line", True)
    assert findings_of(report) == {
        ("port-down", NAMES[0], "n0p0"),
        ("port-down", NAMES[1], "n1p1"),
        ("mtu-mismatch", NAMES[2], "n2p0"),
        ("open-ring", report["ranks"][-1], ""),
    }
