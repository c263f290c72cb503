"""Real verbs, on Soft-RoCE in an emulated guest. One boot of a ring runs all of its scenarios."""

import functools
import json
import platform
import re
import subprocess
import sys

import pytest

from fabric.checks import (
    assert_cables_carried_the_prompt,
    assert_in_cable_order,
    assert_same_answer,
    findings_of,
)
from fabric.softroce_guest import LINK_TIMEOUT
from support.cluster import ROOT, binary, sanitized
from support.nodes import NAMES

BOOT_TIMEOUT = 900
BOOTS = {
    2: ["serve", "low-memlock"],
    3: ["serve", "kill", "pulled-cable"],
    4: ["serve", "doctor", "pulled-cable", "mtu-mismatch", "silent-loss", "moved-gid"],
}
NEAR = (NAMES[0], "rxe0p0 (n0p0)")  # The ends of cable 0.
FAR = (NAMES[1], "rxe1p1 (n1p1)")


def boot_of(count):
    """Tests that read one boot run in one process, beside those of the other boots."""
    return pytest.mark.xdist_group(f"softroce-{count}")


def boots(*counts):
    return pytest.mark.parametrize("count", [pytest.param(n, marks=boot_of(n)) for n in counts])


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    if platform.machine() != "x86_64" or platform.freedesktop_os_release()["ID"] != "debian":
        pytest.skip("The guest runs this machine's programs on Debian's x86-64 kernel.")
    if sanitized():
        pytest.skip("Not under a sanitizer: it is too slow under emulation.")

    def boot(count, *command):
        # On a busy host, two emulated processors mostly wait for each other's locks.
        flags = ("--nodes", count, "--cpus", 1, "--timeout", BOOT_TIMEOUT)
        return subprocess.run(
            [str(part) for part in (ROOT / "tests/tools/softroce-vm", *flags, "--", *command)],
            cwd=tmp_path_factory.mktemp("guest"),
            capture_output=True,
            text=True,
            timeout=2 * BOOT_TIMEOUT,  # The first boot also downloads the kernel.
        )

    return boot


@pytest.fixture(scope="module")
def scenario(guest, model):
    @functools.cache
    def boot(count):
        python = ("env", f"PYTHONPATH={ROOT / 'tests'}", sys.executable, "-S")
        return guest(count, *python, "-m", "fabric.softroce_guest", model, *BOOTS[count])

    def seen(count, name):
        for line in map(json.loads, boot(count).stdout.splitlines()):
            if name in line:
                return line[name]
        pytest.fail(f"The guest did not finish {name}.\n{boot(count).stderr}", pytrace=False)

    return seen


@boots(4, 3, 2)
def test_the_ring_answers_as_shared_memory_does(scenario, expected, count):
    seen = scenario(count, "serve")
    assert_in_cable_order(seen["status"], "verbs")
    assert_same_answer(seen["answer"], expected["long" if count == 4 else "short"])
    assert_cables_carried_the_prompt(seen, count)  # Two nodes stripe over two cables.
    assert (seen["status"]["epoch"], seen["status"]["findings"]) == (1, [])


@boot_of(4)
def test_auto_chooses_verbs_on_every_cable(scenario):
    report = scenario(4, "doctor")["report"]
    assert (report["shape"], report["ranks"], report["findings"]) == ("ring", list(NAMES), [])
    assert [link["transport"] for link in report["links"]] == ["verbs"] * 4


@boot_of(4)
def test_the_cables_of_roce_ports_are_found(scenario):
    files = scenario(4, "doctor")["report"]["suggestion"]["files"]
    for node, name in enumerate(NAMES):
        after, before = (node + 1) % 4, (node - 1) % 4
        assert set(re.findall(r"# To (\w+) on [^{]*?(\w+): {", files[name])) == {
            (f"n{after}p1", f"n{node}p0"),
            (f"n{before}p0", f"n{node}p1"),
        }


def causes_of(seen):
    """What the alert for link errors goes by."""
    return re.findall(r'cause="(\w+)"', "".join(seen["metrics"]))


def assert_recovered(seen, expected, shape, code):
    """The fault was seen in time, a new epoch answered, and the log and the status say why."""
    assert "Not serving" in seen["log"]
    assert seen["seconds"] < 3 * LINK_TIMEOUT
    assert (seen["status"]["state"], seen["status"]["epoch"]) == ("serving", 2)
    assert_same_answer(seen["answer"], expected["short"])
    assert any(finding.startswith(code) for finding in seen["status"]["findings"])
    assert code in seen["log"]
    assert seen["report"]["shape"] == shape


@boots(3, 4)
def test_a_pulled_cable_leaves_a_line(scenario, expected, count):
    seen = scenario(count, "pulled-cable")
    assert_recovered(seen, expected, "line", "port-down")
    assert re.search(r"the port of (rxe0p0|rxe1p1) \(\w+\) is down", seen["log"])
    assert causes_of(seen) == ["failed"] and "link_errors" in "".join(seen["metrics"])
    ranks = seen["report"]["ranks"]
    assert {ranks[0], ranks[-1]} == {NAMES[0], NAMES[1]}
    assert findings_of(seen["report"]) == {
        ("port-down", *NEAR),
        ("port-down", *FAR),
        ("open-ring", ranks[-1], ""),
    }


@boot_of(3)
def test_a_killed_worker_is_replaced_and_the_others_keep_their_weights(scenario, expected):
    seen = scenario(3, "kill")
    assert_same_answer(seen["answer"], expected["short"])
    assert_in_cable_order(seen["status"], "verbs")
    assert (seen["status"]["epoch"], causes_of(seen)) == (2, ["disconnected"])
    assert [(log.count("has kept"), log.count(" loaded ")) for log in seen["survivors"]] == [
        (1, 0)
    ] * 2


@boot_of(4)
def test_an_mtu_mismatch_is_named_and_the_smaller_one_used(scenario, expected):
    seen = scenario(4, "mtu-mismatch")
    assert_in_cable_order(seen["status"], "verbs")
    assert_same_answer(seen["answer"], expected["short"])
    assert "mtu-mismatch" in seen["log"]
    assert [finding.split(":")[0] for finding in seen["status"]["findings"]] == ["mtu-mismatch"]
    assert findings_of(seen["report"]) == {("mtu-mismatch", *FAR)}
    assert "ip link set n1p1 mtu 9000" in seen["report"]["findings"][0]["fix"]


@boot_of(4)
def test_silent_loss_ends_at_the_deadline(scenario, expected):
    seen = scenario(4, "silent-loss")
    assert_recovered(seen, expected, "line", "probe-failed")
    assert re.search(r"A link has gone silent.* waits for rank \d in exchange \d+", seen["log"])
    assert causes_of(seen) == ["link"]
    failed, open_ring = seen["report"]["findings"]
    assert (failed["code"], open_ring["code"]) == ("probe-failed", "open-ring")
    assert {f"{failed['node']} {failed['port']}", failed["peer"]} == {" ".join(NEAR), " ".join(FAR)}


@boot_of(4)
def test_a_moved_gid_is_looked_up_again(scenario, expected):
    seen = scenario(4, "moved-gid")
    assert_recovered(seen, expected, "ring", "gid-moved")
    assert "the GID of rxe0p0 (n0p0) has moved from index 1 to 2" in seen["log"]
    assert findings_of(seen["report"]) == {("gid-moved", *NEAR)}
    assert seen["report"]["healthy"]


@boot_of(2)
def test_low_memlock_is_told_from_a_faulty_device(scenario):
    report = scenario(2, "low-memlock")["report"]
    codes = {(code, node) for code, node, _ in findings_of(report) if code != "unreachable"}
    assert (codes, report["usable"]) == ({("low-memlock", NAMES[1])}, False)


@boot_of(8)
def test_the_suite_of_every_link_passes_over_verbs(guest):
    suite = binary().parent / "tests/transport/transport_test"
    result = guest(8, suite, "--gtest_filter=*verbs*")
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"\[  PASSED  \] [1-9]", result.stdout), result.stdout
    assert "SKIPPED" not in result.stdout
