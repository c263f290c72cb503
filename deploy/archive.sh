# shellcheck shell=bash
# For scripts that pack programs with their libraries. They fill $staging/FOLDER, and then `pack` it.
#
# The machine that unpacks it needs this one's processor architecture and a C library at least as
# new. NVIDIA's driver, NCCL and UCX are opened at run time, and come from there.

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT

build=${RINGLET_BUILD:-$(dirname "${BASH_SOURCE[0]}")/../build}

# add_program FOLDER NAME PROGRAM makes FOLDER/bin/NAME, which runs anywhere.
add_program() {
  local root=$staging/$1 command=$2 program=$3 name path real package notice
  mkdir -p "$root/bin" "$root/lib/verbs" "$root/licenses"
  cp "$build"/licenses/* "$root/licenses"
  strip -o "$root/lib/$command" "$program"

  ldd "$program" | awk '$2 == "=>" { print $1, $3 }' | while read -r name path; do
    case $name in
      libc.so.* | libm.so.* | libdl.so.* | librt.so.* | libpthread.so.* | libresolv.so.* | */ld-*) continue ;;
      libibverbs.* | libnl-*) cp "$path" "$root/lib/verbs/$name" ;;
      *) cp "$path" "$root/lib/$name" ;;
    esac
    # The package may know the file by its path before or after /usr was merged.
    real=$(realpath "$path")
    package=$(dpkg-query --search "$real" "${real#/usr}" 2>/dev/null | cut -d: -f1 | head -n 1) || true
    notice=/usr/share/doc/$package/copyright
    if [[ -f $notice ]]; then cp "$notice" "$root/licenses/$package"; fi
  done

  cat >"$root/bin/$command" <<'LAUNCHER'
#!/bin/sh
self=$(readlink -f "$0")
lib=${self%/bin/*}/lib
# A NIC's provider works only with the libibverbs that it was installed with.
/sbin/ldconfig -p 2>/dev/null | grep -q 'libibverbs\.so\.1 ' || verbs=:$lib/verbs
export LD_LIBRARY_PATH="$lib${verbs:-}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
exec "$lib/${self##*/}" "$@"
LAUNCHER
  chmod +x "$root/bin/$command"
}

# pack FOLDER ARCHIVE LIMIT_IN_MB COMMAND
pack() {
  tar -C "$staging" --owner=0 --group=0 -czf "$2" "$1"
  local megabytes=$(($(stat -c %s "$2") / 1000000))
  echo "Wrote $2 ($megabytes MB). Unpack it anywhere, and run $1/$4."
  if ((megabytes >= $3)); then
    echo "That is over $3 MB. Build for fewer GPUs: see RINGLET_CUDA_ARCHITECTURES." >&2
    exit 1
  fi
}
