#!/bin/sh
# router.sh [GATEWAY]
# Runs in a router's network namespace.
set -eu

cd /proc/sys/net
for link in all default; do
    # A packet is dropped unless its source is routed to the port that it came from.
    echo 1 >ipv4/conf/$link/rp_filter
    echo 0 >ipv4/conf/$link/send_redirects
    # The gateway's address is on the loopback link, and answers on every port.
    echo 0 >ipv4/conf/$link/arp_ignore
    if [ -e ipv6 ]; then echo 1 >ipv6/conf/$link/disable_ipv6; fi
done
echo 1 >ipv4/ip_forward
# A refusal that is held back by a rate limit looks like a timeout.
echo 0 >ipv4/icmp_ratemask
if [ -e bridge ]; then echo 0 >bridge/bridge-nf-call-iptables; fi

ip link show dev nowhere >/dev/null 2>&1 || ip link add name nowhere type bridge
ip -batch - <<END
link set dev lo up
link set dev nowhere up
${1:+address replace $1/32 dev lo}
address replace 169.254.169.254/32 dev lo scope host
route replace default dev nowhere metric 1000
END
