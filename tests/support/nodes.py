"""Workers on nodes of their own. Cable K joins port nKp0 of node K to port p1 of the next node."""

import contextlib
import json
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from support.cluster import STOP_TIMEOUT, Launcher, Process, Server, run, wait_until
from support.synthetic import VOCABULARY

# On four nodes, neither the order of the names nor the order of joining follows the cables.
NAMES = ("spark-a", "spark-c", "spark-b", "spark-d")
JOIN_ORDER = (2, 0, 3, 1)
PORT = 50051  # Nothing else runs on these networks.
TOKEN = ("--cluster-token", "token-of-the-tests")

# A mesh and a ring add in different orders, which only full precision keeps from showing.
MODEL_FLAGS = (
    *("--dtype", "float32", "--kv-cache-dtype", "f32", "--threads", 1),
    *("--max-model-len", 512, "--kv-cache-tokens", 1024, "--max-num-batched-tokens", 512),
)
# The long one is scattered on four ranks. The short one is gathered, and fills two stripes.
LONG_PROMPT = [(37 * i + 5) % VOCABULARY for i in range(310)]
SHORT_PROMPT = LONG_PROMPT[:60]


def shell(command: str) -> str:
    result = subprocess.run(command.split(), capture_output=True, text=True, timeout=STOP_TIMEOUT)
    assert result.returncode == 0, result
    return result.stdout


def answer(server: Server, prompt: Sequence[int]) -> Any:
    return server.generate(
        prompt, max_tokens=4, temperature=0, ignore_eos=True, prompt_logprobs=True
    )


class Nodes(contextlib.ExitStack):
    """Workers outlive a coordinator, so one set of them serves many commands in turn."""

    def __init__(
        self, launchers: Sequence[Launcher], hub: Launcher = (), hub_address: str = "127.0.0.1"
    ) -> None:
        super().__init__()
        self._launchers = launchers
        self._hub = hub
        self._join = f"{hub_address}:{PORT}"
        self._flags = (
            "--workers",
            len(launchers),
            "--host",
            "0.0.0.0",
            "--grpc-port",
            PORT,
            *TOKEN,
        )
        self.workers: dict[int, Process] = {}

    def start_worker(self, node: int, wrapper: Launcher = ()) -> None:
        rename = ("sh", "-c", 'echo "$0" >/proc/sys/kernel/hostname && exec "$@"', NAMES[node])
        via = (*self._launchers[node], "unshare", "--uts", *rename, *wrapper)
        self.workers[node] = self.enter_context(
            Process("worker", "--join", self._join, *TOKEN, via=via)
        )

    def start_workers(self, server: Server | None = None) -> None:
        """Starts those that are missing. Given a server, each joins it before the next starts."""
        for node in JOIN_ORDER:
            if node < len(self._launchers) and node not in self.workers:
                self.start_worker(node)
                if server:
                    self._wait_for_callers(server.process)

    def run(self, *args: object) -> subprocess.CompletedProcess[str]:
        """Runs to its end a command that gathers the workers."""
        self.start_workers()
        return run(*args, *self._flags, via=self._hub)

    def doctor(self, *flags: object) -> Any:
        result = self.run("doctor", "--json", *flags)
        assert result.stdout, result
        report = json.loads(result.stdout)
        assert result.returncode == (0 if report["healthy"] else 1), result
        return report

    @contextlib.contextmanager
    def serve(self, model: Path, *flags: object) -> Iterator[Server]:
        args = (
            "coordinator",
            model,
            "--port",
            0,
            "--allow-unauthenticated",
            *MODEL_FLAGS,
            *self._flags,
            *flags,
        )
        with Process(*args, via=self._hub) as process:
            server = Server(
                process, process.wait_for_port(), self._hub, process.wait_for_http_port()
            )
            self.start_workers(server)
            process.wait_for_line("Ready")
            yield server
            assert process.stop() == 0, process.describe("did not stop cleanly")

    def observe(self, server: Server, prompt: Sequence[int]) -> dict[str, Any]:
        """Answers the prompt, and tells how many bytes each interface sent meanwhile."""
        before = self._sent_bytes()
        reply = answer(server, prompt)
        sent = {name: count - before[name] for name, count in self._sent_bytes().items()}
        return {"answer": reply, "sent": sent, "status": server.status()}

    def _wait_for_callers(self, coordinator: Process) -> None:
        """Reads the kernel's table, since each `ringlet status` takes seconds under emulation."""

        def all_connected() -> bool:
            tables = Path(f"/proc/{coordinator.pid}/net").glob("tcp*")
            rows = [line.split() for table in tables for line in table.read_text().splitlines()]
            callers = sum(row[1].endswith(f":{PORT:04X}") and row[3] == "01" for row in rows)
            return callers >= len(self.workers)

        wait_until(all_connected, lambda: coordinator.describe("still lacks a worker"))

    def _sent_bytes(self) -> dict[str, int]:
        sent = {}
        for worker in self.workers.values():
            for line in Path(f"/proc/{worker.pid}/net/dev").read_text().splitlines()[2:]:
                name, counters = line.split(":")
                sent[name.strip()] = int(counters.split()[8])
        return sent
