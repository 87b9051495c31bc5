#!/bin/sh
# Runs in a switch's network namespace.
set -eu

cd /proc/sys/net
for link in all default; do
    if [ -e ipv6 ]; then echo 1 >ipv6/conf/$link/disable_ipv6; fi
done
# Only the bridges of guarded ports show their packets to the IPv4 rules.
echo 0 >bridge/bridge-nf-call-iptables

ip link show dev lan >/dev/null 2>&1 || ip link add name lan type bridge mcast_snooping 0
ip link set dev lan up
