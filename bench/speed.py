"""Measures Ringlet, this machine's limits and its peers in alternation, on two cores."""

import argparse
import contextlib
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from llama_cpp import LlamaCpp
from rivals import (
    DECODE_TOKENS,
    PROMPT_TOKENS,
    SHORT_PROMPT_TOKENS,
    Measure,
    alternate,
    decode,
    prefill,
    random_prompt,
    ratios,
    spread,
)
from support import web
from support.cases import SMOLLM2
from support.cluster import Server, run, serve
from to_gguf import write_gguf

CORES = 2
STREAMS = 16
FLAGS = ("--no-enable-prefix-caching", "--max-model-len", 1024)
ONE_PROCESS = {f"llama.cpp, -fa {on}": ("-t", CORES, "-fa", on) for on in ("off", "on")}
# Without the first two it is much slower. Its two benchmarks spell them differently.
IK_ALONE = {"ik_llama.cpp": ("-t", CORES, "-rtr", 1, "-thp", 1, "-fa", 1, "-mmp", 0)}
IK_STREAMS = {"ik_llama.cpp": ("-t", CORES, "-rtr", "-thp", "-fa", "on", "--no-mmap")}
RPC_MODES = {
    "llama.cpp RPC, layer": ("-sm", "layer"),
    "llama.cpp RPC, tensor": ("-sm", "tensor", "-fa", "on"),
}


@dataclass(frozen=True)
class Setup:
    build: Path
    rounds: int
    llama_cpp: Path | None
    ik_llama_cpp: Path | None

    @property
    def short_rounds(self) -> int:
        """For what takes under a second: a shared machine's bandwidth changes as quickly."""
        return 3 * self.rounds

    def synthetic(self, preset: str, folder: str = "") -> Path:
        model = self.build / (folder or preset)
        if not model.exists():
            run("synth", preset, model).check_returncode()
        return model

    def peer(self, model: Path, programs: Path | None) -> LlamaCpp | None:
        if programs is None:
            return None
        converted = self.build / f"{model.name}.gguf"
        if not converted.exists():
            write_gguf(model, converted)
        return LlamaCpp(programs, converted)


def ring(
    model: Path, *flags: object, workers: int = CORES
) -> contextlib.AbstractContextManager[Server]:
    return serve(model, workers, "--threads", CORES // workers, *FLAGS, *flags)


def row(name: str, ours: str, rival: str = "", theirs: str = "", ratio: str = "") -> None:
    print(f"| {name} | {ours} | {rival} | {theirs} | {ratio} |", flush=True)


def contest(name: str, rounds: int, ours: Measure, rivals: Mapping[str, Measure]) -> None:
    """Against the rival with the best median."""
    ours(rounds)  # The first use of any memory is slow.
    figures = alternate({"": ours, **rivals}, rounds)
    own = figures.pop("")
    if not figures:
        return row(name, spread(own, 1))
    best = max(figures, key=lambda rival: median(figures[rival]))
    row(name, spread(own, 1), best, spread(figures[best], 1), spread(ratios(own, figures[best])))


def in_modes(
    peer: LlamaCpp | None,
    modes: Mapping[str, tuple[object, ...]],
    measure: Callable[..., float],
    *shape: object,
) -> dict[str, Measure]:
    def one(flags: tuple[object, ...], _: int) -> float:
        return measure(peer, *shape, *flags)

    return {name: partial(one, flags) for name, flags in modes.items() if peer}


def against_limits(name: str, model: Path, rounds: int) -> None:
    shape = ("--workers", CORES, "--threads", 1, "--rounds", rounds, "--input-len", 16)
    done = run("bench", model, *shape, "--max-model-len", 1024, "--json")
    done.check_returncode()
    report = json.loads(done.stdout)

    def show(key: str, scale: float = 1, digits: int = 1) -> str:
        return spread([scale * value for value in report[key].values()], digits)

    row(
        f"{name}, decode",
        show("decode_tokens_per_second"),
        "Read bandwidth, GB/s",
        show("read_bytes_per_second", 1e-9),
        show("decode_share_of_bandwidth", digits=2),
    )


def limits(setup: Setup) -> None:
    against_limits("bench-moe", setup.synthetic("bench-moe"), setup.short_rounds)


def slice_limits(setup: Setup) -> None:
    model = setup.synthetic("deepseek-v41-slice", "slice-mxfp4")
    against_limits("deepseek-v41-slice", model, setup.rounds)


def glm_slice(setup: Setup) -> None:
    model = setup.synthetic("glm-flash-slice")
    against_limits("glm-flash-slice", model, setup.rounds)
    command = (setup.build / "bench/step_profile", model, str(CORES))
    profile = subprocess.run(command, check=True, capture_output=True, text=True, timeout=3600)
    (share,) = re.findall(r"prefill step.* ([\d.]+)% for the delta rule", profile.stdout)
    row("glm-flash-slice, the delta rule's % of prefill", share)


def streams(server: Server, seed: int) -> float:
    """Tokens a second of all streams together, from when the last has had its first."""

    def arrivals(stream: int) -> Iterator[tuple[float, int]]:
        body = {
            "prompt": random_prompt(seed * STREAMS + stream, SHORT_PROMPT_TOKENS),
            "max_tokens": DECODE_TOKENS,
            "ignore_eos": True,
            "stream": True,
            "stream_options": {"include_usage": True, "continuous_usage_stats": True},
        }
        with web.send(server.http_port, "/v1/completions", body) as response:
            for event in web.events(response):
                yield time.monotonic(), event["usage"]["completion_tokens"]

    with ThreadPoolExecutor(STREAMS) as pool:
        histories = list(pool.map(lambda stream: list(arrivals(stream)), range(STREAMS)))
    start = max(history[0][0] for history in histories)
    before = sum(max(count for at, count in history if at <= start) for history in histories)
    end = max(history[-1][0] for history in histories)
    return (sum(history[-1][1] for history in histories) - before) / (end - start)


def peers(setup: Setup) -> None:
    model = setup.synthetic("bench-moe")
    peer, fork = setup.peer(model, setup.llama_cpp), setup.peer(model, setup.ik_llama_cpp)

    def rivals(measure: Callable[..., float], *shape: object) -> dict[str, Measure]:
        modes = IK_STREAMS if measure is LlamaCpp.streams else IK_ALONE
        return in_modes(peer, ONE_PROCESS, measure, *shape) | in_modes(fork, modes, measure, *shape)

    few = (setup.rounds + 2) // 3
    with ring(model) as server:
        theirs = rivals(LlamaCpp.rate, 0, DECODE_TOKENS)
        contest("Decode", setup.short_rounds, partial(decode, server), theirs)
        theirs = rivals(LlamaCpp.rate, PROMPT_TOKENS, 0)
        contest(f"Prefill of {PROMPT_TOKENS}", few, partial(prefill, server), theirs)
        theirs = rivals(LlamaCpp.streams, STREAMS, SHORT_PROMPT_TOKENS, DECODE_TOKENS)
        contest(f"{STREAMS} streams", few, partial(streams, server), theirs)


def tcp(setup: Setup) -> None:
    model = setup.synthetic("bench-moe")
    peer = setup.peer(model, setup.llama_cpp)
    with (
        ring(model, "--transport", "tcp") as server,
        ring(model) as shared,
        peer.rpc_servers(CORES, 1) if peer else contextlib.nullcontext("") as addresses,
    ):
        shape = (0, DECODE_TOKENS, "-t", 1, "--rpc", addresses)
        theirs = in_modes(peer if addresses else None, RPC_MODES, LlamaCpp.rate, *shape)
        if theirs:
            contest("Decode over TCP", setup.rounds, partial(decode, server), theirs)
        decode(shared, setup.rounds)
        own = {"Ringlet over shared memory": partial(decode, shared)}
        contest("Decode over TCP", setup.short_rounds, partial(decode, server), own)


def scaling(setup: Setup) -> None:
    model = setup.synthetic("bench-moe")
    with ring(model) as two, ring(model, workers=1) as one:
        for name, measure, rounds in (
            ("Decode", decode, setup.short_rounds),
            (f"Prefill of {PROMPT_TOKENS}", prefill, setup.rounds),
        ):
            measure(one, rounds)
            rival = {f"1 worker of {CORES} threads": partial(measure, one)}
            contest(name, rounds, partial(measure, two), rival)


def smollm2(setup: Setup) -> None:
    pulled = run("pull", SMOLLM2)
    if pulled.returncode != 0:
        return row("SmolLM2, decode", f"Skipped. {pulled.stderr.splitlines()[-1]}")
    model = Path(pulled.stdout.strip())
    peer = setup.peer(model, setup.llama_cpp)
    theirs = in_modes(peer, ONE_PROCESS, LlamaCpp.rate, 0, DECODE_TOKENS)
    with ring(model) as server:
        contest("SmolLM2, decode", setup.rounds, partial(decode, server), theirs)


def control_seconds(server: Server) -> float:
    """The processor time of every thread but those that run kernels, in all of the processes."""
    return 1e-9 * sum(
        int((thread / "schedstat").read_text().split()[0])
        for pid in server.process.still_running()
        for thread in Path(f"/proc/{pid}/task").iterdir()
        if (thread / "comm").read_text() != "executor\n"
    )


def control_percent(server: Server, seed: int) -> float:
    """Of a decode step, so less what a request costs that ends with its prompt's step."""
    steps = 4 * DECODE_TOKENS
    start = control_seconds(server)
    server.generate([seed], max_tokens=1)
    middle = control_seconds(server)
    report = server.generate([seed], max_tokens=1 + steps, ignore_eos=True)
    spent = (control_seconds(server) - middle) - (middle - start)
    return float(100 * spent / steps * report["decode_tokens_per_second"])


def control(setup: Setup) -> None:
    for name, flags in (("", ()), (" with --decode-burst 0", ("--decode-burst", 0))):
        with ring(setup.synthetic("bench-moe"), *flags) as server:
            control_percent(server, setup.rounds)  # The first request costs more.
            shares = [control_percent(server, seed) for seed in range(setup.rounds)]
        row(f"Control{name}, % of a step", spread(shares))


def start(setup: Setup) -> None:
    def seconds() -> float:
        began = time.monotonic()
        with ring(model) as server:
            server.generate(random_prompt(0, SHORT_PROMPT_TOKENS), max_tokens=1)
            return time.monotonic() - began

    model = setup.synthetic("bench-moe")
    with (model / "model.safetensors").open("rb") as file:
        while file.read(1 << 24):
            pass
    row("Start to first token, s", spread([seconds() for _ in range(setup.rounds)]))


PARTS: dict[str, Callable[[Setup], None]] = {
    part.__name__: part
    for part in (limits, peers, tcp, scaling, control, start, smollm2, slice_limits, glm_slice)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--llama-cpp", default="", help="the folder of llama-bench [on the PATH]")
    parser.add_argument("--ik-llama-cpp", default="", help="the same, of that fork [none]")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}. Choose among {', '.join(PARTS)}")

    def programs(folder: str) -> Path | None:
        found = shutil.which("llama-bench", path=folder or None)
        if folder and not found:
            parser.error(f"{folder} has no llama-bench. Name the bin folder of a build")
        return Path(found).parent if found else None

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    fork = programs(arguments.ik_llama_cpp) if arguments.ik_llama_cpp else None
    setup = Setup(arguments.build, arguments.rounds, programs(arguments.llama_cpp), fork)
    for name, folder in (("llama.cpp", setup.llama_cpp), ("ik_llama.cpp", fork)):
        peer = setup.peer(setup.synthetic("bench-moe"), folder)
        print(f"{name} {peer.version()}" if peer else f"No {name} was found, so it is left out.")
    print("| Measure | Ringlet | Against | Its figure | Ratio |\n|---|---|---|---|---|")
    for name in arguments.parts:
        PARTS[name](setup)


if __name__ == "__main__":
    main()
