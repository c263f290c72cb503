"""Workers that lack the checkpoint get their shards from one that has it."""

import contextlib
import json
import os
import re
import shutil
import signal

import pytest

from fabric.machines import NAMES, limit_cable, make_machines
from support import tensors
from support.cluster import Server, serve, wait_until
from support.nodes import SHORT_PROMPT, answer, shell
from support.synthetic import synthesize

FLAGS = ("--exact", "--threads", 1, "--max-model-len", 512, "--kv-cache-tokens", 1024)


@pytest.fixture
def machines(ring, tmp_path):
    """Its model is an empty folder, for the test to fill."""
    (tmp_path / "model").mkdir()
    with make_machines(tmp_path, tmp_path / "model") as made:
        yield made


def bits(server):
    reply = answer(server, SHORT_PROMPT)
    return reply["prompt_logprobs"], reply["logprobs"]


def bits_on_one_node(model, *flags):
    with serve(model, 1, *FLAGS, *flags) as server:
        return bits(server)


def receivers(server):
    return set(re.findall(r"^\[(\S+)\] .* Rank \d received", server.process.stderr, re.MULTILINE))


def flip_a_byte(file, at):
    """As a disk would: with the file's times as they were."""
    before = file.stat()
    with file.open("r+b") as opened:
        byte = os.pread(opened.fileno(), 1, at)
        os.pwrite(opened.fileno(), bytes([byte[0] ^ 1]), at)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("preset", "form", "flags"),
    [
        ("tiny-deepseek-v41", "mxfp4-csf", ()),
        ("tiny-qwen4", "", ("--speculative-config", '{"method": "mtp"}')),
        ("tiny-minimax", "exl3", ()),
        ("tiny-minimax", "gptq", ()),
    ],
)
def test_shards_come_over_the_cables_once_and_give_the_bits_of_one_node(
    machines, preset, form, flags
):
    wanted = bits_on_one_node(synthesize(machines.model, preset=preset, form=form))
    with machines.serve(4, *FLAGS, *flags) as server:
        assert bits(server) == wanted
        assert receivers(server) == set(NAMES[1:])
        # It is opposite the first, so a neighbour relays.
        assert re.search(
            r"\[spark-c\].*gets its shard.* from rank \d \(spark-[bd]\)", server.process.stderr
        )
    before = machines.received(2)["mgmt2"]
    with machines.serve(4, *FLAGS, *flags) as server:
        assert bits(server) == wanted
        assert not receivers(server) and server.process.stderr.count("had its shard on disk") == 3
    assert machines.received(2)["mgmt2"] - before < 1 << 20


def test_tables_that_lie_elsewhere_come_too(machines):
    whole = synthesize(machines.model / "whole", preset="tiny-deepseek-v41")
    wanted = bits_on_one_node(whole)
    stored = tensors.load(whole / "model.safetensors")
    tables = {name: stored.pop(name) for name in list(stored) if "engram.embed" in name}
    assert tables
    shutil.copytree(whole, machines.model, dirs_exist_ok=True)
    tensors.save(machines.model / "model.safetensors", stored)
    tensors.save(whole / "tables.safetensors", tables)
    with machines.serve(2, *FLAGS, "--engram-path", whole / "tables.safetensors") as server:
        assert bits(server) == wanted and receivers(server) == {"spark-b"}


def test_what_is_damaged_on_disk_is_fetched_again(machines):
    wanted = bits_on_one_node(synthesize(machines.model, preset="tiny-deepseek-v41"))
    with machines.serve(3, *FLAGS):
        pass
    (log,) = machines.shards(1).glob("*/slices")
    flip_a_byte(log, log.stat().st_size // 2)
    (tables,) = machines.shards(2).glob("*/checkpoint/00000.safetensors")
    os.truncate(tables, 100_000)
    with machines.serve(3, *FLAGS) as server:
        assert bits(server) == wanted
        assert re.search(r"\[spark-b\].*fail their digest", server.process.stderr)
        assert receivers(server) == {"spark-b", "spark-c"}


def test_a_shard_that_does_not_fit_is_refused_before_it_is_sent(ring, tmp_path):
    model = synthesize(tmp_path / "model", preset="tiny-deepseek-v4")
    shards = tmp_path / "spark-b/.cache/ringlet/shards"
    shards.mkdir(parents=True)
    shell(f"mount -t tmpfs -o size=600k none {shards}")
    with contextlib.ExitStack() as stack:
        stack.callback(shell, f"umount --lazy {shards}")
        machines = stack.enter_context(make_machines(tmp_path, model))
        full = machines.run("serve", model, "--hosts", "spark-b")
        assert full.returncode == 2, full
        assert re.search(r"spark-b.*needs .* more in .* which has .* free.*XDG_CACHE", full.stderr)
        assert "gets its shard" not in full.stderr
        small = machines.run("serve", model, "--hosts", "spark-d", "--shard-cache-size", "1MB")
        assert small.returncode == 2 and "--shard-cache-size is 976.6 KiB" in small.stderr, small


def test_a_transfer_whose_source_dies_halfway_says_so_and_is_resumed(machines):
    wanted = bits_on_one_node(synthesize(machines.model, preset="tiny-deepseek-v4"))
    limit_cable(0, 0, "8mbit")

    def logged():
        return sum(file.stat().st_size for file in machines.shards(1).glob("*/slices"))

    with machines.begin_serving(2, *FLAGS, "--transport", "tcp") as process:
        wait_until(lambda: logged() > 500_000, lambda: process.stderr)
        os.kill(machines.worker(0), signal.SIGKILL)
        assert process.wait() == 1 and "was ended by signal 9" in process.stderr
    wait_until(lambda: not machines.strays(), lambda: f"These are left: {machines.strays()}")
    listed = json.loads(machines.run("cache", "--hosts", "spark-b", "--json").stdout)
    assert [shard["whole"] for shard in listed["hosts"]["spark-b"]["shards"]] == [False]

    limit_cable(0, 0, "10gbit")
    early = logged()
    with machines.serve(2, *FLAGS) as server:
        assert bits(server) == wanted
    resumed = logged()
    assert machines.run("cache", "clear", "--hosts", "spark-b").returncode == 0 and logged() == 0
    with machines.serve(2, *FLAGS):
        pass
    assert early < logged() and resumed - logged() < early / 2


def test_cache_lists_what_is_stored_and_spares_what_is_in_use(machines):
    synthesize(machines.model)
    with machines.serve(3, *FLAGS):
        pass
    with machines.begin_serving(2, *FLAGS) as process:
        Server(process, process.wait_for_port())
        process.wait_for_line("Ready")
        listed = machines.run("cache", "--hosts", "spark-b").stdout
        assert re.search(r" 2 +in use +/.*\n.* 3 +idle 0 d +/", listed), listed
        cleared = json.loads(machines.run("cache", "clear", "--hosts", "spark-b", "--json").stdout)
        theirs = cleared["hosts"]["spark-b"]
        assert theirs["freed_bytes"] > 0 and [s["world_size"] for s in theirs["shards"]] == [2]


def test_a_source_whose_files_sort_otherwise_is_not_mixed_with_the_last(machines):
    model = synthesize(machines.model)
    wanted = bits_on_one_node(model)
    stored = tensors.load(model / "model.safetensors")
    (model / "model.safetensors").unlink()
    # Two layers' files have the same size and layout.
    parts = {
        layer: {n: stored.pop(n) for n in list(stored) if f"layers.{layer}." in n} for layer in "01"
    }
    parts["2"] = stored
    index = {name: f"{part}.safetensors" for part in parts for name in parts[part]}
    (model / "model.safetensors.index.json").write_text(json.dumps({"weight_map": index}))
    for part, content in parts.items():
        tensors.save(model / f"{part}.safetensors", content)
    with machines.serve(2, *FLAGS):
        pass
    (log,) = machines.shards(1).glob("*/slices")
    os.truncate(log, log.stat().st_size // 3)
    for old, new in ("0x", "10", "x1"):
        (model / f"{old}.safetensors").rename(model / f"{new}.safetensors")
    with machines.serve(2, *FLAGS) as server:
        assert bits(server) == wanted


def test_the_ring_does_not_shrink_to_workers_that_have_no_checkpoint(machines):
    wanted = bits_on_one_node(synthesize(machines.model))
    with machines.serve(3, *FLAGS, "--replan-after", 0, "--stall-timeout", 3) as server:
        os.kill(machines.worker(0), signal.SIGSTOP)  # It is replaced 2 s after it is evicted.
        wait_until(
            lambda: "None of its workers has" in server.process.stderr,
            lambda: server.process.stderr,
        )
        server.wait_for_status(lambda status: status["state"] == "serving")
        assert bits(server) == wanted and server.process.stderr.count("has kept its weights") == 2
