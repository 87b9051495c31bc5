#!/bin/sh
# Mounts the data volumes. It formats one only if it is blank, and grows a file system with its volume.
# It prints the folders whose file systems can grow only at the next boot, as in some containers.
set -eu
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

# volume DEVICE GB FOLDER FILESYSTEM MOUNT_OPTIONS [FORMAT_OPTION]...
volume() {
  pattern=$1 size=$2 folder=$3 filesystem=$4 options=$5
  shift 5
  until device=$(find -L "${pattern%/*}" -maxdepth 1 -type b -name "${pattern##*/}" ! -name '*-part[0-9]*' -print -quit 2>/dev/null) && [ -n "$device" ]; do
    echo "$pattern is not attached" >&2
    sleep 1
  done
  # A volume that was taken from the running machine has left a mount that takes no writes.
  if mountpoint -q "$folder" && [ "$(mountpoint -d "$folder")" != "$(mountpoint -x "$device")" ]; then
    umount -l "$folder"
  fi
  if ! mountpoint -q "$folder"; then
    status=0
    blkid -p "$device" >/dev/null || status=$?
    if [ $status = 2 ]; then
      # blkid says the same of a device that it cannot read.
      head -c 4096 "$device" >/dev/null
      "mkfs.$filesystem" -q "$@" "$device" >&2
    elif [ "$(blkid -p -o value -s TYPE "$device")" = ext4 ] && is_larger "$device"; then
      # Growing it before it is mounted needs no privilege that a container lacks.
      e2fsck -fp "$device" >&2 || [ $? -le 2 ]
      resize2fs "$device" >&2
    fi
    mkdir -p "$folder"
    mount -t "$filesystem" -o "${options:-defaults}" "$device" "$folder"
  fi
  until [ "$(blockdev --getsize64 "$device")" -ge $((size << 30)) ]; do
    echo "$pattern has yet to grow to $size GB" >&2
    echo 1 2>/dev/null >"/sys/dev/block/$(mountpoint -x "$device")/device/rescan" || true
    sleep 1
  done
  if [ "$filesystem" = xfs ]; then
    xfs_growfs "$folder" >&2
  elif is_larger "$device" && ! resize2fs "$device" >&2; then
    systemd-detect-virt -qc
    echo "$folder"
  fi
}

# Whether a device is more than 256 MiB larger than its ext4 file system.
is_larger() {
  used=$(dumpe2fs -h "$1" 2>/dev/null | awk '/^Block count:/ { count = $3 } /^Block size:/ { size = $3 } END { printf "%.0f", count * size }')
  [ "$(blockdev --getsize64 "$1")" -gt $((used + (256 << 20))) ]
}

# shellcheck source=/dev/null
. /etc/kedger/volumes
