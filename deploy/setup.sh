#!/usr/bin/env bash
# Installs what is missing, and nothing else, on Debian 12 or Ubuntu 24.04 (x86-64 or aarch64).
#
#   deploy/setup.sh [LEVEL]
#
# Each level includes those before it:
#   build   the compiler, libraries, and XGrammar's source in .cache (the default)
#   test    test libraries, what the Soft-RoCE guest needs, and Python tools in .venv; in .cache,
#           Prometheus, netplan, sshd and iperf3
#   lint    formatters, linters, and Open MPI for the comparison in bench/
#   check   QEMU's user mode; in .cache, compilers and libraries for aarch64, and three CUDA toolkits
#   oracle  a browser; PyTorch, transformers and clients in .venv-oracle, several gigabytes
#
# Apart from these, `fuzz` is `test` with Clang and libFuzzer.
#
# The CUDA toolkit and NCCL are left to the owner of a GPU, who is given the commands.
set -euo pipefail
cd "$(dirname "$0")/.."

case ${1:-build} in
  build) level=1 ;;
  test | fuzz) level=2 ;;
  lint) level=3 ;;
  check) level=4 ;;
  oracle) level=5 ;;
  *)
    echo "Unknown level '$1'. Use build, test, lint, check, oracle or fuzz." >&2
    exit 2
    ;;
esac

# shellcheck source=/dev/null
system=$(source "${RINGLET_SYSTEM_ROOT:-}/etc/os-release" 2>/dev/null &&
  echo "${ID:-}-${VERSION_ID:-}") || system=$(uname -s)

# Debian 12's default Boost is 1.74, which is too old.
boost=libboost-dev
if [[ $system == debian-12 ]]; then boost=libboost1.81-dev; fi
tidy=clang-tidy-19
if [[ $system == debian-12 ]]; then tidy=clang-tidy-22; fi

libraries=(
  libcli11-dev libcurl4-openssl-dev libedit-dev libfmt-dev libgrpc++-dev libibverbs-dev
  libonig-dev libprotobuf-dev libspdlog-dev libssl-dev libucx-dev libutf8proc-dev libyaml-cpp-dev
  nlohmann-json3-dev prometheus-cpp-dev
)
test_libraries=(libgmock-dev libgtest-dev librapidcheck-dev)
packages=(
  ca-certificates ccache cmake curl dpkg-dev file g++ git ibverbs-providers make ninja-build
  openssh-client pkg-config protobuf-compiler protobuf-compiler-grpc "$boost" "${libraries[@]}"
)
if ((level >= 2)); then
  packages+=(groff-base iproute2 openssl python3-venv systemd "${test_libraries[@]}"
    "${boost/libboost/libboost-context}")
  # What netplan's parser links.
  if [[ $system == ubuntu-* ]]; then packages+=(libglib2.0-0t64); else packages+=(libglib2.0-0); fi
  packages+=(libyaml-0-2)
fi
# Some tools, and the kernel for tests/tools/softroce-vm, are downloaded, so apt needs lists.
needs_lists=false
has_lists() { compgen -G '/var/lib/apt/lists/*_Packages*' >/dev/null; }
prometheus=.cache/prometheus
netplan=.cache/netplan
servers=.cache/servers
if ((level >= 2)) && [[ ! -d $prometheus || ! -d $netplan || ! -d $servers ]]; then
  has_lists || needs_lists=true
fi
if ((level >= 2)) && [[ $system == debian-* && $(uname -m) == x86_64 ]]; then
  packages+=(busybox-static cpio ibverbs-utils kmod qemu-system-x86 xz-utils)
  has_lists || needs_lists=true
fi
if ((level >= 3)); then
  packages+=(clang-format-19 "$tidy" libopenmpi-dev openmpi-bin shellcheck)
fi
if ((level >= 4)) && [[ $(uname -m) == x86_64 ]]; then
  packages+=(debian-archive-keyring patchelf qemu-user unzip zstd)
fi
# Ubuntu has it only as a snap.
if ((level >= 5)) && [[ $system == debian-* ]]; then packages+=(chromium-headless-shell); fi
if [[ ${1:-} == fuzz ]]; then packages+=(clang-19 libclang-rt-19-dev llvm-19); fi

install_missing_packages() {
  local installed package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)
  installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n')
  for package in "${packages[@]}"; do
    grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
  done
  if ((${#missing[@]} == 0)) && ! $needs_lists; then return; fi

  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Packages or their lists are missing, and there is no sudo. As root, run:" >&2
      echo "  apt-get update && apt-get install ${missing[*]}" >&2
      exit 1
    fi
    apt=(sudo "${apt[@]}")
  fi
  "${apt[@]}" update
  if ((${#missing[@]} == 0)); then return; fi
  echo "Installing ${missing[*]}"
  "${apt[@]}" -o DPkg::Lock::Timeout=300 install --yes --no-install-recommends "${missing[@]}"
}

# unpack_packages FOLDER PART PACKAGE... keeps that part of their files, and installs nothing.
unpack_packages() {
  local folder=$1 part=$2 package
  shift 2
  if [[ -d $folder ]]; then return; fi
  echo "Unpacking $* into $folder"
  rm -rf "$folder.part"
  mkdir -p "$folder.part"
  (cd "$folder.part" && apt-get -qq download "$@")
  for package in "$folder.part"/*.deb; do dpkg --extract "$package" "$folder.part"; done
  mv "$folder.part/$part" "$folder"
  rm -rf "$folder.part"
}

# Installing these would start servers, and take over the network's settings.
unpack_test_tools() {
  if [[ $system == ubuntu-* ]]; then
    unpack_packages "$prometheus" usr/bin prometheus promtool
    unpack_packages "$netplan" usr netplan-generator libnetplan1
  else
    unpack_packages "$prometheus" usr/bin prometheus
    unpack_packages "$netplan" usr netplan.io libnetplan0
  fi
  unpack_packages "$servers" usr openssh-server libwrap0 iperf3 libiperf0 libsctp1
}

# No distribution has it. RINGLET_XGRAMMAR_URL names another copy, such as file:///tmp/x.tar.gz.
unpack_xgrammar() {
  local name=xgrammar-0.2.8 sha256=8305646fd2b319d6c3003f51a1665e54cbbe9cba1fb636bc41d0b46434ccbb80
  local path=03/0f/29f521535729be740779c2c98b630ef6607cf28be9b669895dd2b821ff63
  local url=${RINGLET_XGRAMMAR_URL:-https://files.pythonhosted.org/packages/$path/$name.tar.gz}
  local part=.cache/$name.part
  if [[ -d .cache/$name ]]; then return; fi
  echo "Unpacking $name into .cache"
  rm -rf "$part"
  mkdir -p "$part"
  if ! curl --fail --silent --show-error --location --retry 3 --max-time 600 -o "$part/source" "$url" ||
    ! sha256sum --check --status <<<"$sha256  $part/source"; then
    echo "$url could not be fetched, or its SHA-256 is not $sha256." >&2
    echo "Try again, or set RINGLET_XGRAMMAR_URL to another copy." >&2
    exit 1
  fi
  tar -xzf "$part/source" -C "$part" --no-same-owner \
    "$name"/{cpp,include,3rdparty/{dlpack,picojson},LICENSE,NOTICE}
  mv "$part/$name" .cache
  rm -rf "$part"
}

# A copy of the requirements, made last, marks an environment as complete and current.
prepare_python() {
  local environment=$1 requirements=$2
  if cmp -s "$requirements" "$environment/requirements.txt"; then return; fi
  echo "Installing $requirements into $environment"
  python3 -m venv "$environment"
  "$environment/bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements"
  cp "$requirements" "$environment/requirements.txt"
}

case $system in
  debian-12 | ubuntu-24.04)
    install_missing_packages
    if ((level >= 2)); then unpack_test_tools; fi
    ;;
  *)
    echo "Only Debian 12 and Ubuntu 24.04 are set up automatically, and this is $system." >&2
    echo "If the next step fails, install your system's equivalents of these packages" >&2
    echo "(at least g++ 12, CMake 3.25, Boost 1.81 and Python 3.11):" >&2
    echo "${packages[*]}" | fold -s -w 96 | sed 's/^/  /' >&2
    ;;
esac
unpack_xgrammar
if ((level >= 2)); then prepare_python .venv tests/requirements.txt; fi
if ((level >= 4)) && [[ $(uname -m) == x86_64 ]]; then
  deploy/setup-aarch64.sh .cache/aarch64 libboost{,-context}-dev "${libraries[@]}" "${test_libraries[@]}"
  deploy/setup-nvcc.sh
fi
if ((level >= 5)); then prepare_python .venv-oracle tests/requirements-oracle.txt; fi

# A build folder knows better: it may have been given a toolkit, or told to use none.
build=${RINGLET_BUILD:-build}
if [[ ! -f $build/build.ninja || -f $build/cuda-incomplete ]]; then
  nvcc=$(grep -soP '^CUDAToolkit_NVCC_EXECUTABLE:FILEPATH=\K/.*' "$build/CMakeCache.txt") || true
  deploy/find-cuda.sh ${nvcc:+"$nvcc"} | deploy/cuda-advice.sh >&2
fi
