"""`--hosts`: one command on one machine, with real sshd on the others."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from fabric.machines import NAMES, make_machines
from fabric.namespaces import SPACES
from support import netplan
from support.cluster import Server, assert_refused, wait_until
from support.nodes import MODEL_FLAGS, SHORT_PROMPT, answer, shell

HOSTS = ("--hosts", ",".join(NAMES[1:]))


@pytest.fixture
def machines(ring, model, tmp_path):
    with make_machines(tmp_path, model) as made:
        yield made


def serving_again(server, epoch):
    return server.wait_for_status(lambda s: s["epoch"] > epoch and s["state"] == "serving")["epoch"]


def test_one_command_serves_heals_and_leaves_nothing_when_it_is_killed(machines, expected):
    with machines.begin_serving(4, *MODEL_FLAGS) as process:
        server = Server(process, process.wait_for_port(), machines.launcher())
        process.wait_for_line("Ready")
        first = answer(server, SHORT_PROMPT)
        assert first["token_ids"] == expected["short"]["token_ids"]
        assert {worker["host"] for worker in server.status()["workers"]} == set(NAMES)
        for name in NAMES[1:]:
            assert f"Copying this program to {name}." in process.stderr
            assert re.search(rf"^\[{name}\] .* Rank \d received", process.stderr, re.MULTILINE)

        variables = Path(f"/proc/{machines.worker(1)}/environ").read_text()
        token = re.search(r"RINGLET_CLUSTER_TOKEN=(\w{32})", variables)[1]
        assert not [words for words in machines.strays() if token in " ".join(words)]
        listening = shell(f"ip netns exec {SPACES[0]} ss -ltn")
        assert "127.0.0.1:8000" in listening and "10.99.0.1:8000" not in listening
        outsider = machines.run("status", "--host", "10.99.0.1")
        assert outsider.returncode == 1 and "No coordinator answers" in outsider.stderr

        os.kill(machines.worker(2), signal.SIGKILL)
        epoch = serving_again(server, 1)
        assert "[spark-c]" in next(s for s in process.stderr.splitlines() if "had its shard" in s)
        os.kill(machines.worker(3), signal.SIGSTOP)
        epoch = serving_again(server, epoch)
        for pid in machines.processes(1):  # As when a machine restarts.
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: "refused" in process.stderr, lambda: process.stderr)
        machines.start_sshd(1)
        serving_again(server, epoch)
        assert answer(server, SHORT_PROMPT)["logprobs"] == first["logprobs"]

        process.stop(signal.SIGKILL)
        wait_until(lambda: not machines.strays(), lambda: f"These are left: {machines.strays()}")


def test_doctor_and_qualify_reach_every_host_and_copy_the_program_once(machines, tmp_path):
    doctor = machines.run("doctor", *HOSTS, "--json", "--workers", 5)
    report = json.loads(doctor.stdout)
    assert report["usable"] and len(report["ranks"]) == 5, doctor
    assert doctor.stderr.count("Copying this program") == 3

    receipt = tmp_path / "receipt.json"
    result = machines.run("qualify", *HOSTS, "--only", "kernels", "--receipt", receipt)
    assert result.returncode == 0 and "Copying" not in result.stderr, result
    others = json.loads(receipt.read_text())["hosts"]
    assert list(others) == list(NAMES[1:])
    assert all(each["passed"] and each["checks"] for each in others.values())
    wait_until(lambda: not machines.strays(), lambda: f"These are left: {machines.strays()}")


def test_doctor_suggests_addresses_for_every_host(machines):
    result = machines.run("doctor", *HOSTS, "--suggest", "--transport", "tcp")
    assert result.returncode == 0 and set(netplan.files_in(result.stdout)) == set(NAMES), result


def test_each_host_that_cannot_be_reached_is_named_with_the_cause(machines):
    for pid in machines.processes(1):
        os.kill(pid, signal.SIGKILL)
    config = machines.ssh_folder() / "config"
    config.write_text(
        f"Host spark-c\n  User nobody\nHost *\n{config.read_text()}  HostKeyAlias new\n"
    )
    result = machines.run("serve", machines.model, *HOSTS)
    assert result.returncode == 1 and result.stderr.count("\n") == 1, result
    for cause in (
        "spark-b over ssh: .*Connection refused",
        "spark-c over ssh: .*Permission denied.*ssh-copy-id spark-c",
        "spark-d over ssh: Host key verification failed.*`ssh spark-d` once",
    ):
        assert re.search(cause, result.stderr), result


def test_a_node_that_cannot_dial_back_says_so(machines):
    shell(f"ip -n {SPACES[1]} rule add ipproto tcp dport 50051 prohibit")
    result = machines.run("serve", machines.model, "--hosts", "spark-b")
    assert result.returncode == 1, result
    assert re.search(r"ringlet: On spark-b: Cannot reach .*10.99.0.1:50051", result.stderr), result


@pytest.mark.parametrize("name", ["a;touch x", "-oProxyCommand=x", "$(x)", "a b", "u@-x", "`x`"])
def test_a_name_that_a_shell_would_read_is_refused(model, name):
    assert_refused("serve", model, f"--hosts={name}", saying="is neither")


def test_flags_that_contradict_the_hosts_are_refused(model):
    assert_refused("serve", model, "--hosts", "b,c", "-tp", 2, saying="makes 3")
    assert_refused("serve", model, "--hosts", "b", "--nnodes", 2, saying="Leave out --nnodes")
    assert_refused("doctor", "--hosts", "b,b", saying="b twice")
