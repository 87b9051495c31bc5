#!/bin/sh
# Runs in a guest's new network namespace, and leaves the wiring to its owner's script.
set -eu

# As on a stock image.
echo 0 >/proc/sys/net/ipv4/ip_forward
# Noted first, so that a change of wiring is seen either by this run or by the one that follows it.
echo $PPID >boot.pid
exec sh "${WIRING:?}" "${WIRING_ARGUMENT?}"
