#!/bin/sh
# Makes what the units need, unless it exists: the user `ringlet`, its home, and two random secrets.
# Run it as root. The Debian package does so when it is installed.
set -eu

root=${DPKG_ROOT:-}
id_in() { awk -F: '$1 == "ringlet" { print $3 }' "$root/etc/$1"; }

if [ -z "$(id_in passwd)" ]; then
  useradd ${root:+--prefix "$root"} --system --user-group --no-create-home \
    --home-dir /var/lib/ringlet --shell /usr/sbin/nologin ringlet
fi
if [ ! -e "$root/var/lib/ringlet" ]; then
  install -d -o "$(id_in passwd)" -g "$(id_in group)" "$root/var/lib/ringlet"
fi

[ -d "$root/etc/ringlet" ] || install -d "$root/etc/ringlet"
umask 077
for name in api-key cluster-token; do
  file=$root/etc/ringlet/$name
  if [ -s "$file" ]; then continue; fi
  od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >"$file"
  chown "0:$(id_in group)" "$file"
  chmod 640 "$file"
done
