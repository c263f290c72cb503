"""Runs the `ringlet` binary as a user would. Every wait has a deadline, in seconds."""

import contextlib
import json
import os
import queue
import re
import shlex
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT = 300.0  # Generous, for eight sanitized ranks on two busy cores.
EMULATED_TIMEOUT = 1800.0  # An emulated token of a real model takes seconds of a core.
STOP_TIMEOUT = 30.0
FREE_PORTS = ("--grpc-port", 0, "--port", 0)
_NO_SECRETS = {"RINGLET_API_KEY": "", "VLLM_API_KEY": "", "RINGLET_CLUSTER_TOKEN": ""}
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|:\d+:\d+: runtime error: ")

Environment = Mapping[str, str] | None  # Added to that of the test.
Launcher = Sequence[str]  # A command that executes the rest of its arguments on some node.


def build_folder() -> Path:
    return ROOT / os.environ.get("RINGLET_BUILD", "build")


def binary() -> Path:
    path = build_folder() / "ringlet"
    assert path.is_file(), f"{path} does not exist: run `make build`, or set RINGLET_BUILD"
    return path


def sanitized() -> bool:
    return b"__asan_init" in (program := binary().read_bytes()) or b"__tsan_init" in program


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    """A loopback port that refuses callers until a server is told to listen on it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def wait_until(condition: Callable[[], object], what: Callable[[], str]) -> None:
    deadline = time.monotonic() + STOP_TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, what()
        time.sleep(0.02)


class Process:
    """`ringlet ARGS` in the background. Leaving the `with` block kills it and its children,
    and fails if any of them wrote a sanitizer report."""

    def __init__(self, *args: object, env: Environment = None, via: Launcher = ()) -> None:
        self.command = [str(part) for part in (*via, binary(), *args)]
        self.stdout = ""  # What has been read so far; all of it once `wait` has returned.
        self._unread: queue.Queue[str | None] = queue.Queue()
        with tempfile.NamedTemporaryFile(prefix="ringlet-stderr-", delete=False) as log:
            self._log = Path(log.name)
            self._final_stderr: str | None = None
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                # Expected bits and memory are the CPU's, whatever this machine has.
                env={**os.environ, "CUDA_VISIBLE_DEVICES": "", **_NO_SECRETS, **(env or {})},
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        self.pid = self._child.pid
        self._reader = threading.Thread(target=self._read_stdout, daemon=True)
        self._reader.start()

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        for pid in self.still_running():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.wait(STOP_TIMEOUT)
        self._final_stderr = self.stderr
        self._log.unlink()
        assert not SANITIZER_REPORT.search(self.stderr), self.describe("has a sanitizer report")

    @property
    def stderr(self) -> str:
        if self._final_stderr is not None:
            return self._final_stderr
        return self._log.read_text(errors="replace")

    def describe(self, problem: str) -> str:
        return f"`{shlex.join(self.command)}` {problem}\n{self.stdout}\n{self.stderr}"

    def wait_for_line(self, pattern: str, timeout: float = TIMEOUT) -> re.Match[str]:
        """Consumes lines of stdout up to the first that starts with the regular expression."""
        deadline = time.monotonic() + timeout
        while True:
            try:
                line = self._unread.get(timeout=max(0.0, deadline - time.monotonic()))
            except queue.Empty:
                problem = f"did not print {pattern!r} in {timeout} s"
                raise AssertionError(self.describe(problem)) from None
            if line is None:
                self._unread.put(None)
                raise AssertionError(self.describe(f"ended without printing {pattern!r}"))
            if match := re.match(pattern, line):
                return match

    def wait_for_port(self) -> int:
        return int(self.wait_for_line(r"Listening on \S+:(\d+)")[1])

    def wait_for_http_port(self) -> int:
        return int(self.wait_for_line(r"The OpenAI API is at \S+:(\d+)")[1])

    def wait(self, timeout: float = TIMEOUT) -> int:
        """Returns the exit status, which is negative after a fatal signal."""
        try:
            status = self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(self.describe(f"did not end in {timeout} s")) from None
        self._reader.join(STOP_TIMEOUT)
        return status

    def stop(self, signal_number: int = signal.SIGTERM) -> int:
        """Signals this process alone, not its children, and returns its exit status."""
        self._child.send_signal(signal_number)
        return self.wait(STOP_TIMEOUT)

    def still_running(self) -> list[int]:
        """The ids of this process and its descendants, orphans included, that still run."""
        members = []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):  # It ended while we were looking.
                stat = Path("/proc", pid, "stat").read_bytes()
                state, _, _, leader = stat.rpartition(b")")[2].split()[:4]
                if int(leader) == self.pid and state != b"Z":
                    members.append(int(pid))
        return sorted(members)

    def _read_stdout(self) -> None:
        assert self._child.stdout
        with self._child.stdout as lines:
            for line in lines:
                self.stdout += line
                self._unread.put(line)
        self._unread.put(None)


def run(
    *args: object, env: Environment = None, via: Launcher = (), timeout: float = TIMEOUT
) -> subprocess.CompletedProcess[str]:
    """Runs `ringlet ARGS` to its end, whatever the exit status. Fails if it leaves an orphan."""
    with Process(*args, env=env, via=via) as process:
        status = process.wait(timeout)
        assert not process.still_running(), process.describe("left a process behind")
    return subprocess.CompletedProcess(process.command, status, process.stdout, process.stderr)


def assert_refused(*args: object, saying: str, status: int = 2) -> None:
    """The command fails with one line, in which the regular expression is found."""
    result = run(*args)
    assert result.returncode == status, result
    assert re.fullmatch(r"ringlet: .*\n", result.stderr), result
    assert re.search(saying, result.stderr), result


@dataclass(frozen=True)
class Server:
    """The client commands, aimed at a running `ringlet serve` or `ringlet coordinator`."""

    process: Process
    port: int
    via: Launcher = ()
    http_port: int = 0
    client_flags: Sequence[object] = ()
    timeout: float = TIMEOUT

    def run(self, *args: object) -> subprocess.CompletedProcess[str]:
        flags = ("--grpc-port", self.port, *self.client_flags)
        return run(*args, *flags, via=self.via, timeout=self.timeout)

    def generate(self, prompt: str | Sequence[int], **options: object) -> Any:
        """Returns the JSON report. `top_k=5` is `--top-k 5`; `ignore_eos=True` is a bare flag."""
        args: list[object] = (
            [prompt] if isinstance(prompt, str) else ["--token-ids", ",".join(map(str, prompt))]
        )
        for name, value in options.items():
            flag = "--" + name.replace("_", "-")
            if value is not False:
                args += [flag] if value is True else [flag, value]
        return self._report("generate", *args)

    def status(self) -> Any:
        return self._report("status")

    def wait_for_status(self, condition: Callable[[Any], object]) -> Any:
        """Returns the first status that meets the condition."""
        seen = []

        def met() -> object:
            seen.append(self.status())
            return condition(seen[-1])

        wait_until(met, lambda: self.process.describe(f"is stuck at {seen[-1]}"))
        return seen[-1]

    def wait_until_idle(self) -> None:
        """Fails unless every page of the cache has come back."""
        status = self.wait_for_status(lambda s: s["running_requests"] + s["waiting_requests"] == 0)
        assert status["free_cache_pages"] == status["cache_pages"]

    @contextlib.contextmanager
    def open_stream(self) -> Iterator[Process]:
        """The only client of this server, in the middle of an answer as long as the context."""
        flags = ("--max-tokens", 1 << 30, "--ignore-eos", "--json", "--grpc-port", self.port)
        with Process("generate", "Go on", *flags, *self.client_flags, via=self.via) as client:
            self.wait_for_status(lambda status: status["running_requests"])
            yield client

    def _report(self, *args: object) -> Any:
        result = self.run(*args, "--json")
        assert result.returncode == 0, self.process.describe(f"failed a client: {result.stderr}")
        return json.loads(result.stdout)


@contextlib.contextmanager
def serve(model: object, workers: int, *flags: object, env: Environment = None) -> Iterator[Server]:
    """A server that is ready. Fails unless SIGTERM then ends it, and its workers, cleanly."""
    with Process("serve", model, "--workers", workers, *FREE_PORTS, *flags, env=env) as process:
        server = Server(process, process.wait_for_port(), (), process.wait_for_http_port())
        process.wait_for_line("Ready")
        yield server
        status = process.stop()
        assert status == 0, process.describe(f"exited with {status}")
        assert not process.still_running(), process.describe("left a worker behind")
