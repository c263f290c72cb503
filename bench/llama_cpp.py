"""Runs llama.cpp's servers, and its own benchmarks, which call its library and do not sample."""

import contextlib
import json
import os
import socket
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from support import web
from support.cluster import TIMEOUT, reserved_port, wait_until

NO_GPU = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}


@dataclass(frozen=True)
class LlamaCpp:
    programs: Path
    model: Path

    def version(self) -> str:
        report = self._run("llama-bench", "-p", 0, "-n", 1, "-r", 1, "-o", "json")
        return str(json.loads(report.stdout)[0]["build_commit"])

    def rate(self, prompt: int, answer: int, *flags: object) -> float:
        """Tokens a second, after a warm-up. One of the lengths is 0."""
        # Its own warm-up is a whole prompt, but only one token of an answer.
        shape = ("-p", prompt, "-n", answer, "-r", 2 if answer else 1)
        report = self._run("llama-bench", *shape, "-o", "json", *flags)
        return float(json.loads(report.stdout)[0]["samples_ts"][-1])

    def streams(self, count: int, prompt: int, answer: int, *flags: object) -> float:
        shape = ("-c", count * 256, "-npp", prompt, "-ntg", answer, "-npl", count)
        # ik_llama.cpp prints only this table, and to stderr.
        done = self._run("llama-batched-bench", *shape, *flags)
        lines = [line for line in (done.stdout + done.stderr).splitlines() if line.startswith("|")]
        names, *_, figures = ([cell.strip() for cell in line.split("|")] for line in lines)
        return float(figures[names.index("S_TG t/s")])

    @contextlib.contextmanager
    def rpc_servers(self, count: int, threads: int) -> Iterator[str]:
        """Their addresses, for --rpc. There are none if it was built without them."""
        with contextlib.ExitStack() as stack:
            addresses = []
            for program in list(self.programs.glob("*rpc-server"))[:1] * count:
                port = stack.enter_context(reserved_port())
                command = [str(program), "-H", "127.0.0.1", "-p", str(port), "-t", str(threads)]
                quiet = subprocess.DEVNULL
                server = stack.enter_context(
                    subprocess.Popen(command, stdout=quiet, stderr=quiet, env=NO_GPU)
                )
                stack.callback(server.kill)
                _await_listener(port)
                addresses.append(f"127.0.0.1:{port}")
            yield ",".join(addresses)

    @contextlib.contextmanager
    def server(self, slots: int, context: int) -> Iterator[int]:
        """The port of its OpenAI server, which has `context` tokens for each slot."""
        with reserved_port() as port:
            flags = ("--port", port, "-np", slots, "-c", slots * context, "-t", os.cpu_count())
            parts = (self.programs / "llama-server", "-m", self.model, *self._unmapped, *flags)
            quiet = subprocess.DEVNULL
            with subprocess.Popen(
                [str(part) for part in parts], stdout=quiet, stderr=quiet, env=NO_GPU
            ) as server:
                try:
                    _await_listener(port)
                    wait_until(lambda: _is_healthy(port), lambda: "llama-server is not ready")
                    yield port
                finally:
                    server.kill()

    @cached_property
    def _unmapped(self) -> tuple[str, ...]:
        """It is a little faster from its own memory than from the file's."""
        command = [str(self.programs / "llama-bench"), "--help"]
        usage = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT).stdout
        return ("--load-mode", "none") if "--load-mode" in usage else ()

    def _run(self, program: str, *flags: object) -> subprocess.CompletedProcess[str]:
        flags = (*self._unmapped, *flags)
        parts = (self.programs.absolute() / program, "-m", self.model.name, *flags)
        command = [str(part) for part in parts]
        # ik_llama.cpp leaves a log where it runs.
        done = subprocess.run(
            command,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
            env=NO_GPU,
            cwd=self.model.parent,
        )
        if done.returncode != 0:
            raise SystemExit(f"`{' '.join(command)}` failed:\n{done.stderr[-2000:]}")
        return done


def _is_healthy(port: int) -> bool:
    with web.send(port, "/health") as response:
        return response.status == 200


def _await_listener(port: int) -> None:
    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(listens, lambda: f"llama.cpp does not listen on port {port}")
