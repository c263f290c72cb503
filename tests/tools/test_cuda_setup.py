"""What the owner of a GPU is told by setup.sh, make and CMake, on invented machines."""

import shutil
import subprocess

import pytest

from support.cluster import ROOT, TIMEOUT

# PCI vendors and classes.
GB10 = ("0x10de", "0x030000")
H100 = ("0x10de", "0x030200")
NVIDIA_BRIDGE = ("0x10de", "0x060400")
OTHER_DISPLAY = ("0x1a03", "0x030000")

TOOLS = (
    "as bash c++ cat cmake cmp dirname echo env fold git grep ld make ninja nproc realpath sed sh "
    "sort timeout"
)
# The real search for CUDA. With a sanitizer it compiles nothing, so a script will do for nvcc.
PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(Invented LANGUAGES CXX)
set(RINGLET_SANITIZE address)
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
set(CMAKE_PREFIX_PATH $ENV{RINGLET_SYSTEM_ROOT}/usr)
include(cmake/cuda.cmake)
add_custom_target(ringlet
  echo "Built with CUDA ${RINGLET_HAS_CUDA} ${CUDAToolkit_VERSION}, NCCL ${RINGLET_HAS_NCCL}")
"""


class Machine:
    """A system root, a PATH with no nvcc, and a checkout whose program takes no time to build."""

    def __init__(self, folder):
        self.root, self.checkout = folder / "root", folder / "checkout"
        for name in ("cmake", "deploy"):
            shutil.copytree(ROOT / name, self.checkout / name)
        shutil.copy(ROOT / "Makefile", self.checkout)
        for source in ROOT.glob(".cache/xgrammar-*"):
            (self.checkout / ".cache" / source.name).mkdir(parents=True)
        (self.checkout / "CMakeLists.txt").write_text(PROJECT)

        for tool in ("apt-get", "dpkg-query", "sudo"):
            self.script(f"usr/bin/{tool}", "true")
        for tool in TOOLS.split():
            (self.root / "usr/bin" / tool).symlink_to(shutil.which(tool))
        self.become("ubuntu", "24.04", "aarch64")

    def write(self, name, text=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
        return path

    def script(self, name, command):
        self.write(name, f"#!/bin/sh\n{command}").chmod(0o755)

    def become(self, system, version, processor):
        self.write("etc/os-release", f'ID={system}\nVERSION_ID="{version}"')
        real = shutil.which("uname")
        self.script("usr/bin/uname", f'[ "$1" = -m ] && echo {processor} || {real} "$@"')

    def plug(self, *devices):
        for slot, (vendor, kind) in enumerate(devices):
            self.write(f"sys/bus/pci/devices/000f:0{slot}:00.0/vendor", vendor)
            self.write(f"sys/bus/pci/devices/000f:0{slot}:00.0/class", kind)

    def install_toolkit(self, prefix, version):
        self.script(f"{prefix}/bin/nvcc", f"echo 'Cuda tools, release {version}, V{version}.1'")
        self.write(f"{prefix}/include/cuda_runtime.h")
        self.write(f"{prefix}/lib/libcudart.so")

    def install_nccl(self):
        self.write("usr/include/nccl.h")

    def run(self, *command, status=0, **env):
        """Returns both outputs."""
        env |= {"PATH": f"{self.root}/usr/bin", "RINGLET_SYSTEM_ROOT": self.root}
        result = subprocess.run(
            command,
            cwd=self.checkout,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=TIMEOUT,
        )
        assert result.returncode == status, result.stdout
        return result.stdout

    def setup(self):
        """Returns its advice."""
        return self.run("sh", "-c", "deploy/setup.sh >/dev/null")

    def cmake(self, *options, status=0):
        return self.run("cmake", "-B", "build", "-G", "Ninja", *options, status=status)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def spark(machine):
    machine.plug(NVIDIA_BRIDGE, GB10)
    machine.write("sys/module/nvidia/version", "580.95.05")
    return machine


def commands(advice):
    return [line.strip() for line in advice.splitlines() if line.startswith("  ")]


def test_a_spark_is_given_its_commands(spark):
    advice = spark.setup()
    assert "CPU ONLY" in advice
    assert commands(advice) == [
        "wget https://developer.download.nvidia.com/compute/cuda/repos/ubuntu2404/sbsa/"
        "cuda-keyring_1.1-1_all.deb",
        "sudo dpkg -i cuda-keyring_1.1-1_all.deb",
        "sudo apt-get update",
        "sudo apt-get install cuda-toolkit-13-0",
        "sudo apt-get install libnccl2=2.30.7-1+cuda13.3 libnccl-dev=2.30.7-1+cuda13.3",
    ]


def test_a_gpu_with_no_driver_is_noticed(machine):
    machine.become("debian", "12", "x86_64")
    machine.plug(OTHER_DISPLAY, H100)
    advice = machine.setup()
    for words in ("/debian12/x86_64/", "cuda-toolkit-13-0", "nccl-cu13==", "driver is not loaded"):
        assert words in advice


def test_a_container_has_only_the_device_file(machine):
    machine.write("dev/nvidia0")
    assert "CPU ONLY" in machine.setup()


def test_another_system_is_given_the_guides(spark):
    spark.become("fedora", "42", "x86_64")
    advice = spark.setup()
    assert "cuda-installation-guide-linux" in advice and "apt-get" not in advice


def test_nothing_is_said_without_a_gpu(machine):
    machine.plug(NVIDIA_BRIDGE, OTHER_DISPLAY)
    assert machine.setup() == ""
    output = machine.cmake()
    assert "Building without CUDA" in output and "Warning" not in output


def test_an_older_driver_is_given_cuda_12(spark):
    spark.write("sys/module/nvidia/version", "575.57.08")
    advice = spark.setup()
    assert "cuda-toolkit-12-9" in advice and "+cuda12.9" in advice


@pytest.mark.parametrize(("version", "build"), [("12.9", "12.9"), ("13.2", "13.3")])
def test_nccl_alone_is_asked_for_to_suit_the_toolkit(spark, version, build):
    spark.install_toolkit("usr/local/cuda", version)
    spark.write(
        "etc/apt/sources.list.d/cuda-compute-repo.sources",
        "URIs: https://developer.download.nvidia.com/compute/cuda/repos/ubuntu2404/sbsa/",
    )
    advice = spark.setup()
    assert "without NCCL" in advice
    assert commands(advice) == [
        "sudo apt-get update",
        f"sudo apt-get install libnccl2=2.30.7-1+cuda{build} libnccl-dev=2.30.7-1+cuda{build}",
    ]


@pytest.mark.parametrize(
    ("prefix", "version", "enough"),
    [
        ("usr", "12.0", False),
        ("usr/local/cuda", "12.8", False),
        ("usr", "12.9", True),
        ("usr/local/cuda", "13.0", True),
        ("usr/local/cuda-12.10", "12.10", True),
    ],
)
def test_a_toolkit_is_found_on_and_off_path(spark, prefix, version, enough):
    spark.install_toolkit(prefix, version)
    spark.install_nccl()
    assert (spark.setup() == "") == enough


def test_plain_cmake_warns(spark):
    output = spark.cmake()
    assert "CMake Warning" in output and "CPU ONLY" in output
    assert "  sudo apt-get install cuda-toolkit-13-0\n" in output


def test_each_make_warns_and_takes_up_what_has_been_installed(spark):
    spark.install_toolkit("usr", "12.0")  # Ubuntu's own, which stays first on PATH.
    spark.run("make")
    output = spark.run("make")
    assert "CPU ONLY" in output and "CUDA OFF" in output and "Configuring" not in output

    spark.install_toolkit("usr/local/cuda", "13.0")
    output = spark.run("make")
    assert "without NCCL" in output and "CUDA ON 13.0.1, NCCL OFF" in output

    spark.install_nccl()
    output = spark.run("make")
    assert "NVIDIA GPU" not in output and "CUDA ON 13.0.1, NCCL ON" in output


def test_an_old_toolkit_that_cmake_remembers_is_forgotten(spark):
    spark.install_toolkit("usr", "12.0")
    spark.install_toolkit("usr/local/cuda", "13.0")
    old = spark.root / "usr/bin"
    spark.cmake(f"-DCUDAToolkit_NVCC_EXECUTABLE={old}/nvcc", f"-DCUDAToolkit_BIN_DIR={old}")
    assert "CUDA ON 13.0.1" in spark.run("make")
    assert f"CUDAToolkit_BIN_DIR:PATH={spark.root}/usr/local/cuda/bin\n" in (
        (spark.checkout / "build/CMakeCache.txt").read_text()
    )


def test_a_named_toolkit_is_kept(spark):
    spark.install_toolkit("opt/cuda", "13.1")
    spark.run("make", CUDAToolkit_ROOT=spark.root / "opt/cuda")
    spark.install_nccl()
    output = spark.run("make")
    assert "NVIDIA GPU" not in output and "CUDA ON 13.1.1, NCCL ON" in output


def test_naming_another_toolkit_changes_a_build_folder(spark):
    spark.install_toolkit("usr/local/cuda", "13.0")
    spark.install_toolkit("opt/cuda", "13.1")
    assert "CUDA ON 13.0.1" in spark.run("make")
    spark.cmake(f"-DCUDAToolkit_ROOT={spark.root}/opt/cuda")
    assert "CUDA ON 13.1.1" in spark.run("make")


def test_no_kit_is_packed_without_the_toolkit_or_nccl(machine):
    command = ("make", "--old-file=setup-test", "gpu-kit")
    assert "The kit needs" in machine.run(*command, status=2)
    machine.install_toolkit("usr/local/cuda", "13.0")
    assert "The kit needs" in machine.run(*command, status=2)
    machine.install_nccl()
    assert "unknown target 'gpu_test'" in machine.run(*command, status=2)


def test_a_named_toolkit_that_is_too_old_is_refused(spark):
    spark.install_toolkit("opt/cuda", "12.8")
    spark.install_toolkit("usr/local/cuda", "13.0")
    assert "older" in spark.cmake(f"-DCUDAToolkit_ROOT={spark.root}/opt/cuda", status=1)


def test_whoever_turns_cuda_off_is_left_alone(spark):
    assert "NVIDIA GPU" not in spark.cmake("-DRINGLET_CUDA=OFF") + spark.run("make")
