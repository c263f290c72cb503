"""Passes `deepseek-v41-slice` from one node to two others, in a ring of network namespaces."""

import argparse
import json
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from deepseek_slice import start_cold, synthesize
from fabric.machines import NAMES, SERVERS, WITH_LIBRARIES, Machines, limit_cable, make_machines
from fabric.namespaces import SPACES, lay_cables, make_nodes
from support.cluster import TIMEOUT, Server, serve, wait_until
from support.nodes import shell

NODES = 3
FLAGS = ("--exact", "--threads", 1, "--max-model-len", 2048, "--kv-cache-tokens", 2048)


def iperf3() -> float:
    """Bytes a second from the first node to the second."""
    program = (*WITH_LIBRARIES, str(SERVERS / "bin/iperf3"))
    first, second = (("ip", "netns", "exec", space, *program) for space in SPACES[:2])
    with subprocess.Popen([*second, "--server", "--one-off"], stdout=subprocess.DEVNULL):
        wait_until(
            lambda: ":5201 " in shell(f"ip netns exec {SPACES[1]} ss -ltn"), lambda: "iperf3"
        )
        client = [*first, "--client", "10.77.0.2", "--time", "5", "--json"]
        report = json.loads(subprocess.check_output(client, timeout=TIMEOUT))
    return float(report["end"]["sum_received"]["bits_per_second"]) / 8


def disk(folder: Path) -> float:
    """Bytes a second for each of two writers."""
    blocks, start = 400, time.monotonic()
    command = ["dd", "if=/dev/zero", "bs=4M", f"count={blocks}", "conv=fdatasync", "status=none"]
    for writer in [subprocess.Popen([*command, f"of={folder}/{name}"]) for name in "12"]:
        writer.wait(TIMEOUT)
    seconds = time.monotonic() - start
    for name in "12":
        (folder / name).unlink()
    return blocks * (4 << 20) / seconds


def text_hash(server: Server, text: Path) -> str:
    return str(json.loads(server.run("perplexity", text, "--json").stdout)["logprobs_hash"])


def start(machines: Machines, text: Path, wanted: str, limit: float) -> None:
    before = [machines.received_on_cables(node) for node in range(NODES)]
    with machines.serve(NODES, *FLAGS) as server:
        received = [machines.received_on_cables(node) - before[node] for node in range(NODES)]
        weights = {each["host"]: each["weight_bytes"] for each in server.status()["workers"]}
        assert text_hash(server, text) == wanted
        log = server.process.stderr
    for node in range(1, NODES):
        name = NAMES[node]
        told = re.search(rf"\[{name}\].* received .* in ([\d.]+) s", log)
        share = received[node] / weights[name]
        line = f"  {name}: {received[node] / 1e6:.0f} MB, {share:.3f} of its shard"
        if told:
            rate = received[node] / float(told[1])
            line += f", at {rate / 1e6:.0f} MB/s, {rate / limit:.2f} of the limit"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("rates", nargs="*", default=["1gbit", "100gbit"], help="of the cables")
    arguments = parser.parse_args()
    model = synthesize(arguments.build.resolve())
    with tempfile.TemporaryDirectory() as name, make_nodes():
        folder, text = Path(name), Path(name, "text")
        text.write_text("The same bits on any number of nodes. " * 4)
        with serve(model, 1, *FLAGS) as server:
            wanted = text_hash(server, text)
        lay_cables(count=NODES)
        with make_machines(folder, model) as machines:
            for rate in arguments.rates:
                for port in (0, 1):
                    limit_cable(0, port, rate)
                for node in range(1, NODES):
                    shutil.rmtree(machines.shards(node), ignore_errors=True)
                link, writing = iperf3(), disk(folder)
                print(
                    f"{rate}: iperf3 {link / 1e6:.0f} MB/s, the disk {writing / 1e6:.0f} MB/s each"
                )
                start_cold(model / "model.safetensors")
                start(machines, text, wanted, min(link, writing))
            print("A second start:")
            start(machines, text, wanted, 1)
    print("Every hash equals that of one node.")


if __name__ == "__main__":
    main()
