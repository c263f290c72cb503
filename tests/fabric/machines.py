"""The four nodes as machines with an sshd and an empty home. Only the first has the program and
the model."""

import contextlib
import os
import signal
import subprocess
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from fabric.namespaces import COUNT, SPACES
from support.cluster import ROOT, Launcher, Process, Server, build_folder, run, wait_until
from support.nodes import shell

NAMES = ("spark-a", "spark-b", "spark-c", "spark-d")
SERVERS = ROOT / ".cache/servers"
WITH_LIBRARIES = ("env", f"LD_LIBRARY_PATH={SERVERS}/lib/{sysconfig.get_config_var('MULTIARCH')}")
# NAME PASSWD FOLDER_TO_HIDE... -- VARIABLE... COMMAND
_BECOME = (
    'set -e; echo "$1" >/proc/sys/kernel/hostname; mount --bind "$2" /etc/passwd; shift 2; '
    "mount -t tmpfs none /run; mkdir /run/sshd; "
    'while [ "$1" != -- ]; do mount -t tmpfs none "$1"; shift; done; shift; '
    'exec env -u XDG_CACHE_HOME "$@"'
)


class Machines(contextlib.ExitStack):
    def __init__(self, folder: Path, model: Path) -> None:
        super().__init__()
        self._folder = folder
        self.model = model

    def start(self) -> None:
        key = self._folder / "key"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        self.ssh_folder().mkdir(parents=True)
        hosts = "".join(f"Host {NAMES[n]}\n  HostName 10.99.0.{n + 1}\n" for n in range(COUNT))
        (self.ssh_folder() / "config").write_text(f"IdentityFile {key}\n{hosts}")
        (self.ssh_folder() / "known_hosts").write_text(
            f"10.99.0.* {Path(f'{key}.pub').read_text()}"
        )
        for node in range(COUNT):
            self.home(node).mkdir(exist_ok=True)
            self._passwd(node).write_text(
                f"owner:*:0:0::{self.home(node)}:/bin/sh\nsshd:*:100:65534::/run/sshd:/bin/false\n"
            )
            self.callback(self._end_all, node)
            if node > 0:
                self.start_sshd(node)

    def home(self, node: int) -> Path:
        return self._folder / NAMES[node]

    def ssh_folder(self) -> Path:
        return self.home(0) / ".ssh"

    def shards(self, node: int) -> Path:
        return self.home(node) / ".cache/ringlet/shards"

    def launcher(self, node: int = 0) -> Launcher:
        hidden = () if node == 0 else (self.model, build_folder())
        parts = (
            *("ip", "netns", "exec", SPACES[node], "unshare", "--uts", "sh", "-c", _BECOME, "sh"),
            *(NAMES[node], self._passwd(node), *hidden, "--", f"HOME={self.home(node)}"),
        )
        return [str(part) for part in parts]

    def start_sshd(self, node: int) -> None:
        key = self._folder / "key"
        settings = (
            *(f"HostKey={key}", f"AuthorizedKeysFile={key}.pub", "StrictModes=no", "PidFile=none"),
            *("PermitRootLogin=yes", "PasswordAuthentication=no", "SetEnv=CUDA_VISIBLE_DEVICES="),
        )
        sshd = (f"{SERVERS.resolve()}/sbin/sshd", "-f", "/dev/null", *(f"-o{s}" for s in settings))
        subprocess.run([*self.launcher(node), *WITH_LIBRARIES, *sshd], check=True, timeout=30)
        wait_until(lambda: ":22 " in shell(f"ip netns exec {SPACES[node]} ss -ltn"), lambda: "sshd")

    def processes(self, node: int) -> dict[int, list[str]]:
        """The command line of each that runs there."""
        found = {}
        for pid in shell(f"ip netns pids {SPACES[node]}").split():
            with contextlib.suppress(OSError):
                if words := Path("/proc", pid, "cmdline").read_text().split("\0")[:-1]:
                    found[int(pid)] = words
        return found

    def strays(self) -> list[list[str]]:
        """All that runs on any node, but for the listening sshd."""
        every = (words for node in range(COUNT) for words in self.processes(node).values())
        return [words for words in every if "[listener]" not in words[0]]

    def worker(self, node: int) -> int:
        (pid,) = (pid for pid, words in self.processes(node).items() if words[1:2] == ["worker"])
        return pid

    def received(self, node: int) -> dict[str, int]:
        """Bytes, by interface."""
        table = shell(f"ip netns exec {SPACES[node]} cat /proc/net/dev").splitlines()[2:]
        return {name.strip(): int(row.split()[0]) for name, row in (r.split(":") for r in table)}

    def received_on_cables(self, node: int) -> int:
        return sum(count for name, count in self.received(node).items() if name.startswith("n"))

    def run(self, *args: object) -> subprocess.CompletedProcess[str]:
        return run(*args, via=self.launcher())

    def begin_serving(self, nodes: int, *flags: object) -> Process:
        hosts = ",".join(NAMES[1:nodes])
        return Process("serve", self.model, "--hosts", hosts, *flags, via=self.launcher())

    @contextlib.contextmanager
    def serve(self, nodes: int, *flags: object) -> Iterator[Server]:
        with self.begin_serving(nodes, *flags) as process:
            server = Server(process, process.wait_for_port(), self.launcher())
            process.wait_for_line("Ready")
            yield server
            assert process.stop() == 0, process.describe("did not stop cleanly")
        wait_until(lambda: not self.strays(), lambda: f"These are left: {self.strays()}")

    def _passwd(self, node: int) -> Path:
        return self._folder / f"passwd-{node}"

    def _end_all(self, node: int) -> None:
        for pid in self.processes(node):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def make_machines(folder: Path, model: Path) -> Iterator[Machines]:
    """The namespaces must be there."""
    with Machines(folder, model) as machines:
        machines.start()
        yield machines


def limit_cable(node: int, port: int, rate: str) -> None:
    """What that node sends from that port."""
    queue = f"dev n{node}p{port} root tbf rate {rate} burst 1mb latency 50ms"
    shell(f"ip netns exec {SPACES[node]} tc qdisc replace {queue}")
