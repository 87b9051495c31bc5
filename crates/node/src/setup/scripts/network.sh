#!/bin/sh
# Waits for the machine's address on the cluster's network, which may be attached late.
# shellcheck source-path=SCRIPTDIR source=common.sh
. /usr/local/lib/kedger/common

tries=0
until [ -n "$(ip -4 -o address show to "$NETWORK")" ]; do
  [ $tries -lt 600 ] || fail "it has no address in $NETWORK" "$(ip -br address)"
  [ $((tries % 20)) != 0 ] || report running "waiting for an address in $NETWORK" "$(ip -br address)"
  tries=$((tries + 1))
  sleep 0.5
done
