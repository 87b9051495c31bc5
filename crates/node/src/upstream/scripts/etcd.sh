#!/bin/sh
# Starts this machine's member of each etcd cluster, on its volume, and waits for quorum.
# shellcheck source-path=SCRIPTDIR source=../../setup/scripts/common.sh
. /usr/local/lib/kedger/common

# shellcheck source=/dev/null
. /etc/kedger/etcd
for member in $MEMBERS; do
  launch "${member%:*}"
done
for member in $MEMBERS; do
  name=${member%:*}
  await "$name-volume" "the volume of $name" mountpoint "/mnt/$name"
  await "$name" "a quorum in $name" get "http://127.0.0.1:${member#*:}/health"
done
# From now on, a member that has lost its data must not found a second cluster.
rm -f "$STATE/founding"
