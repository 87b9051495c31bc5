#!/bin/sh
# router.sh GATEWAY/PREFIX
# Runs in the router's network namespace.
set -eu

# Pod traffic leaves by the link that it came in on, and must keep passing through the router.
for link in all default; do
    echo 0 >/proc/sys/net/ipv4/conf/$link/send_redirects
    echo 0 >/proc/sys/net/ipv4/conf/$link/rp_filter
done
echo 1 >/proc/sys/net/ipv4/ip_forward
# A refusal that is held back by a rate limit looks like a timeout.
echo 0 >/proc/sys/net/ipv4/icmp_ratemask
if [ -e /proc/sys/net/bridge ]; then echo 0 >/proc/sys/net/bridge/bridge-nf-call-iptables; fi

for link in lan nowhere; do
    ip link show dev $link >/dev/null 2>&1 || ip link add name $link type bridge
done
# Without an address of its own, a bridge would borrow one from a machine that may go away.
ip -batch - <<END
link set dev lo up
link set dev lan address 02:01:00:00:00:01 up
link set dev nowhere up
address replace $1 dev lan
route replace default dev nowhere metric 1000
END
