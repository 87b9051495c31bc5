#!/bin/sh
# Starts this machine's member of each etcd cluster, on its volume, and waits for quorum.
# shellcheck source-path=SCRIPTDIR source=../../setup/scripts/common.sh
. /usr/local/lib/kedger/common

# A member without data may found etcd, if it never ran. Otherwise its unit stays off until kedger
# has admitted it, and it serves nobody until it votes.
is_admitted() {
  [ ! -e "$STATE/$1.held" ] && [ ! -e "$STATE/$1.joining" ] && ls "/mnt/$1/data/member/wal"
}

# shellcheck source=/dev/null
. /etc/kedger/etcd
for member in $MEMBERS; do
  launch "${member%:*}"
done
for member in $MEMBERS; do
  name=${member%:*}
  await "$name-volume" "the volume of $name" mountpoint "/mnt/$name"
  [ -e "$STATE/founding" ] || await "$name" "its admission to $name" is_admitted "$name"
  # A member that is out of space still serves reads, and a larger quota is the cure.
  await "$name" "a quorum in $name" get "http://127.0.0.1:${member#*:}/health?exclude=NOSPACE"
done
# From now on, a member that has lost its data must not found a second cluster.
rm -f "$STATE/founding" "$STATE"/*.founders
