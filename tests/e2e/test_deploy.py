"""`cmake --install`, the Debian package, and the files in deploy/."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import yaml

from support import web
from support.cases import SMOLLM2
from support.cluster import FREE_PORTS, ROOT, TIMEOUT, Process, Server, binary, run, sanitized

CONTAINER = ROOT / "deploy/container"
MANIFEST = ROOT / "deploy/kubernetes/ringlet.yaml"
PAGES = [ROOT / "docs/deploying.md", *sorted((ROOT / "docs/guides").glob("*.md"))]
SECRETS = {"api-key": "the-key-for-the-clients", "cluster-token": "the-token-for-the-workers"}
WORKERS = 3  # As the shipped files have it.


def tool(name, *args):
    """What it printed, on either stream. Fails unless it succeeds."""
    folders = f"{ROOT}/.cache/prometheus:{Path(sys.executable).parent}:{os.environ['PATH']}"
    program = shutil.which(name, path=folders)
    if not program:
        pytest.skip(f"There is no {name}. `deploy/setup.sh test` fetches it.")
    result = subprocess.run([program, *args], capture_output=True, text=True, timeout=TIMEOUT)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


class Machine:
    """Runs what a deploy file would, but under a folder, on loopback, and with a small model."""

    def __init__(self, root, model):
        self.root = root
        self.model = model

    def localize(self, text):
        text = re.sub("/etc/ringlet|/run/secrets", rf"{self.root}\g<0>", text)
        return text.replace(SMOLLM2, str(self.model)).replace("0.0.0.0", "127.0.0.1")

    def write(self, folder, files):
        folder = self.root / folder.lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(self.localize(text))

    @contextlib.contextmanager
    def serving(self, args, env=None, workers=lambda address: ()):
        """`workers` gives each one's arguments and environment. The server must ask for the key."""
        with contextlib.ExitStack() as stack:
            process = stack.enter_context(Process(*map(self.localize, args), *FREE_PORTS, env=env))
            server = Server(process, process.wait_for_port(), (), process.wait_for_http_port())
            for worker, variables in workers(f"127.0.0.1:{server.port}"):
                stack.enter_context(Process(*map(self.localize, worker), env=variables))
            process.wait_for_line("Ready")
            answer = server.generate([1], max_tokens=3, ignore_eos=True, api_key=SECRETS["api-key"])
            assert len(answer["token_ids"]) == 3
            web.fetch(server, "/metrics", status=401)
            yield server
            assert process.stop() == 0


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed") / "some where"
    tool("cmake", "--install", binary().parent, "--prefix", folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def machine(prefix, model, tmp_path, monkeypatch):
    monkeypatch.setenv("RINGLET_BUILD", str(prefix / "bin"))
    monkeypatch.chdir(tmp_path)
    return Machine(tmp_path, model)


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    if sanitized():
        pytest.skip("Not under a sanitizer: that is no program to package.")
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("a Debian package needs dpkg-dev")
    folder = tmp_path_factory.mktemp("package")
    tool("cpack", "--config", binary().parent / "CPackConfig.cmake", "-B", folder)
    (file,) = folder.glob("ringlet_*.deb")
    return file


def unit_arguments(root, name, program):
    text = (root / f"lib/systemd/system/{name}.service").read_text()
    command = shlex.split(re.search("^ExecStart=(.*)", text, re.MULTILINE)[1])
    assert command[0] == str(program)
    return command[1:]


def test_the_installed_units_commands_serve_with_the_installed_config(prefix, machine):
    def arguments(name):
        return unit_arguments(prefix, name, prefix / "bin/ringlet")

    def workers(address):
        command = [*arguments("ringlet-worker@"), "--join", address]
        return [([part.replace("%i", str(k)) for part in command], None) for k in range(WORKERS)]

    config = {file.name: file.read_text() for file in (prefix / "share/ringlet/config").iterdir()}
    machine.write("/etc/ringlet", config | SECRETS)
    with machine.serving(arguments("ringlet")):
        pass
    with machine.serving(arguments("ringlet-coordinator"), workers=workers):
        pass


def test_systemd_accepts_the_units(prefix):
    units = sorted((prefix / "lib/systemd/system").iterdir())
    assert len(units) == 3
    # It only warns of a setting that it does not know, and may warn of the system's own units.
    assert "ringlet" not in tool("systemd-analyze", "verify", *units)


def test_the_units_make_the_device_file_of_every_gpu(prefix, tmp_path):
    script = prefix / "share/ringlet/make-gpu-devices.sh"
    for name in ("ringlet", "ringlet-worker@"):
        unit = (prefix / f"lib/systemd/system/{name}.service").read_text()
        assert f'ExecStartPre=-+"{script}"\n' in unit
    for minor, bus in ((0, "0000:01:00.0"), (3, "0000:41:00.0")):
        folder = tmp_path / "proc/driver/nvidia/gpus" / bus
        folder.mkdir(parents=True)
        (folder / "information").write_text(f"Model: \t\t RTX\nDevice Minor: \t {minor}\n")
    (tmp_path / "nvidia-modprobe").write_text('#!/bin/sh\necho "$*"\n')
    (tmp_path / "nvidia-modprobe").chmod(0o755)
    calls = tool("env", f"PATH={tmp_path}:{os.environ['PATH']}", script, tmp_path)
    assert calls.splitlines() == ["-c 255", "-c 0", "-c 3", "-u -c 0"]


def test_the_package_depends_on_every_library_that_is_linked(package):
    def names(field):
        return set(re.findall(r"(?:^|[,|] )([^ ,\n]+)", field))

    depends = names(tool("dpkg-deb", "--field", package, "Depends"))
    known = tool("dpkg-query", "--show", "--showformat=${binary:Package} ${Package}, ${Provides}\n")
    lines = (line.split(" ", 1) for line in known.splitlines())
    files = tool(
        "dpkg-query", "--listfiles", *(one for one, rest in lines if names(rest) & depends)
    )
    needed = set(re.findall(r"NEEDED +(\S+)", tool("objdump", "-p", binary())))
    assert "libibverbs.so.1" in needed
    assert needed - {os.path.basename(file) for file in files.splitlines()} == set()


def test_the_package_has_the_man_page_and_the_completion(package, tmp_path):
    tool("dpkg-deb", "--extract", package, tmp_path)
    share = tmp_path / "usr/share"
    assert tool("zcat", share / "man/man1/ringlet.1.gz") == run("manual").stdout
    assert (share / "bash-completion/completions/ringlet").read_text() == run("completion").stdout


def test_the_package_installs_upgrades_and_purges(package, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("the package's scripts give files to another user, which needs root")

    def dpkg(*args):
        flags = (f"--root={tmp_path}", "--log=/dev/null", "--force-script-chrootless,depends")
        tool("dpkg", *flags, *args)

    def contents():
        return {file.name: file.read_text() for file in config.iterdir()}

    config = tmp_path / "etc/ringlet"
    (tmp_path / "var/lib/dpkg").mkdir(parents=True)
    (tmp_path / "etc").mkdir()
    for name in ("passwd", "group", "shadow"):
        (tmp_path / "etc" / name).touch()
    dpkg("--install", package)

    name, _, user, group, _, home, _ = (tmp_path / "etc/passwd").read_text().split(":")
    assert (name, home) == ("ringlet", "/var/lib/ringlet") and 0 < int(user) < 1000
    assert (tmp_path / "var/lib/ringlet").stat().st_uid == int(user)
    for name in SECRETS:
        status = (config / name).stat()
        assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (0, int(group), 0o640)
        assert re.fullmatch("[0-9a-f]{64}", contents()[name])
    assert contents()["api-key"] != contents()["cluster-token"]
    assert unit_arguments(tmp_path / "usr", "ringlet", "/usr/bin/ringlet")[0] == "serve"
    assert tool(tmp_path / "usr/bin/ringlet", "--version") == run("--version").stdout
    assert list(tmp_path.rglob("*.wants")) == []

    for file in (ROOT / "deploy/config").iterdir():
        assert contents()[file.name] == file.read_text()
        (config / file.name).write_text("# Changed.\n")
    before = contents()
    dpkg("--install", package)
    assert contents() == before

    tool("systemctl", f"--root={tmp_path}", "enable", "ringlet", "ringlet-worker@1")
    dpkg("--purge", "ringlet")
    assert not config.exists() and not (tmp_path / "usr/bin/ringlet").exists()
    assert list(tmp_path.glob("etc/systemd/system/*/*")) == []


def test_the_compose_files_fit_the_schema_and_name_files_that_exist():
    files = sorted(CONTAINER.glob("compose*.yaml"))
    tool("check-jsonschema", "--builtin-schema", "vendor.compose-spec", *files)
    services = yaml.safe_load((CONTAINER / "compose.yaml").read_text())["services"]
    mounts = [mount.split(":") for each in services.values() for mount in each["volumes"]]
    sources = [CONTAINER / source for source, *_ in mounts if source.startswith(".")]
    build = services["ringlet"]["build"]
    sources.append(CONTAINER / build["context"] / build["dockerfile"])
    assert len(sources) > 1 and [source for source in sources if not source.is_file()] == []


def test_the_compose_files_command_serves(machine):
    def interpolate(text):
        text = re.sub(r"\$\{RINGLET_API_KEY:\?.*\}", SECRETS["api-key"], text)
        return re.sub(r"\$\{\w+:-(.*?)\}", r"\1", text)

    compose = yaml.safe_load(interpolate((CONTAINER / "compose.yaml").read_text()))
    service = compose["services"]["ringlet"]
    env = {name: value for name, value in service["environment"].items() if value}
    with machine.serving(service["command"], env) as server:
        check = [
            part.replace("8000", str(server.http_port)) for part in service["healthcheck"]["test"]
        ]
        tool(*check[1:], "--noproxy", "*")


def test_promtool_accepts_the_compose_files_prometheus(machine):
    service = yaml.safe_load((CONTAINER / "compose.yaml").read_text())["services"]["prometheus"]
    machine.write("/run/secrets", {name: SECRETS[name] for name in service["secrets"]})
    for source, target, *_ in (mount.split(":") for mount in service["volumes"]):
        if source.startswith("."):
            folder, name = os.path.split(target)
            machine.write(folder, {name: (CONTAINER / source).read_text()})
    tool("promtool", "check", "config", machine.root / "etc/prometheus/prometheus.yml")


def test_the_manifest_fits_the_schema():
    report = tool("kubernetes-validate", "--strict", MANIFEST)
    # It only warns of a kind that it does not know.
    assert report.count(" passed ") == len(list(yaml.safe_load_all(MANIFEST.read_text())))


def test_the_manifests_commands_serve_and_pass_its_readiness_probe(machine):
    kinds = {each["kind"]: each for each in yaml.safe_load_all(MANIFEST.read_text())}
    (coordinator,) = kinds["Deployment"]["spec"]["template"]["spec"]["containers"]
    (worker,) = kinds["DaemonSet"]["spec"]["template"]["spec"]["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in coordinator["volumeMounts"]}
    machine.write(mounts["config"], kinds["ConfigMap"]["data"])
    machine.write(mounts["secrets"], SECRETS)

    def workers(address):
        env = {}
        for variable in worker["env"]:
            secret = variable["valueFrom"].get("secretKeyRef")
            env[variable["name"]] = SECRETS[secret["key"]] if secret else "127.0.0.1"
        line = shlex.join(worker["args"]).replace("ringlet-join:50051", address)
        return [(shlex.split(re.sub(r"\$\((\w+)\)", lambda m: env[m[1]], line)), env)] * WORKERS

    with machine.serving(coordinator["args"], workers=workers) as server:
        web.fetch(server, coordinator["readinessProbe"]["httpGet"]["path"])


@cache
def flags_of(command):
    result = run(command, "--help")
    assert result.returncode == 0, result.stderr
    return set(re.findall(r"--[\w-]+", result.stdout))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_pages_use_only_flags_and_keys_that_exist(page):
    text = page.read_text().replace("\\\n", " ")
    shell = "\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    used = {
        (command, flag)
        for command, rest in re.findall(r"^(?:sudo )?ringlet (\w+)(.*)", shell, re.MULTILINE)
        for flag in re.findall(r" (--[\w-]+)", rest)
    }
    for command, keys in re.findall(r"```yaml\n# /etc/ringlet/(\w+).yaml(.*?)```", text, re.DOTALL):
        used |= {(command, f"--{key}") for key in yaml.safe_load("#" + keys) if key != "model"}
    assert (
        used
        and {(command, flag) for command, flag in used if flag not in flags_of(command)} == set()
    )
