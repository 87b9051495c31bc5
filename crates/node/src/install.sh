#!/bin/sh
# The start of a script that is sent over SSH while the machine's set-up may still be running.
set -eu
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive

# need PROGRAM PACKAGE. The set-up may hold apt's locks, and a NAT gateway may still be booting.
need() {
  give_up=$(($(date +%s) + 600))
  until command -v "$1" >/dev/null; do
    said=$({ apt-get -q update && apt-get -qy -o DPkg::Lock::Timeout=60 install --no-install-recommends "$2"; } 2>&1 </dev/null) && return
    if [ "$(date +%s)" -ge $give_up ]; then
      printf '%s cannot be installed: %s\n' "$2" "$(printf %s "$said" | tail -n 3)" >&2
      exit 1
    fi
    sleep 3
  done
}

