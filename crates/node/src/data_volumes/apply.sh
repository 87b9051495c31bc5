#!/bin/sh
# Mounts the data volumes, now and at every boot. It follows ../install.sh.

# shellcheck disable=SC2317,SC2329
volume() {
  case $4 in
  xfs) need mkfs.xfs xfsprogs ;;
  *) need mkfs.ext4 e2fsprogs ;;
  esac
  if ! mountpoint -q "$3" && [ -n "$(ls -A "$3" 2>/dev/null)" ]; then
    echo "$3 is not empty, and a volume there would hide its files; move them, or choose another path" >&2
    exit 1
  fi
}
# shellcheck source=/dev/null
. /etc/kedger/volumes.next
sync /etc/kedger/volumes.next
mv /etc/kedger/volumes.next /etc/kedger/volumes

timeout 300 /usr/local/lib/kedger/mount-volumes </dev/null 2>/run/kedger-volumes.log || {
  tail -n 3 /run/kedger-volumes.log >&2
  exit 1
}
systemctl -q enable kedger-volumes
