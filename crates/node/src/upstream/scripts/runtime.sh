#!/bin/sh
# Starts containerd and gives it the images that came from a mirror.
# shellcheck source-path=SCRIPTDIR source=../../setup/scripts/common.sh
. /usr/local/lib/kedger/common

systemctl start kedger-host || fail "its kernel cannot be prepared for pods" "$(last_words kedger-host)"
launch containerd
await containerd containerd test -S /run/containerd/containerd.sock
for archive in "$STATE"/images/*; do
  [ -e "$archive" ] || continue
  /usr/local/lib/kedger/import <"$archive" >/dev/null
  rm "$archive"
done
