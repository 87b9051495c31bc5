#!/bin/sh
# volume DEVICE FOLDER: mounts a cloud volume, and formats it only if it is blank. DEVICE may hold *.
# shellcheck source-path=SCRIPTDIR source=common.sh
. /usr/local/lib/kedger/common

! mountpoint -q "$2" || exit 0
until device=$(find -L "${1%/*}" -maxdepth 1 -type b -name "${1##*/}" ! -name '*-part[0-9]*' -print -quit 2>/dev/null) && [ -n "$device" ]; do
  echo "$1 is not attached" >&2
  sleep 1
done
set -- "$device" "$2"
status=0
blkid -p "$1" >/dev/null || status=$?
if [ $status = 2 ]; then
  # blkid says the same of a device that it cannot read.
  head -c 4096 "$1" >/dev/null
  mkfs.ext4 -q -m 0 -E lazy_journal_init=1 "$1"
fi
mkdir -p "$2"
mount -o noatime "$1" "$2"
