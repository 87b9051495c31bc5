#!/bin/sh
# Runs haproxy out of the image, from its runtime folder, in new network and mount namespaces.
# Standard input is a socket that listens on the host.
set -eu
exec 3<&0 </dev/null

sh join-network.sh

# A machine's kernel answers ARP however busy the machine is, so quick ARP tells off from slow.
neighbours=/proc/sys/net/ipv4/neigh/eth0
echo 200 >$neighbours/base_reachable_time_ms
echo 0 >$neighbours/delay_first_probe_time
echo 30 >$neighbours/retrans_time_ms

exec sh haproxy.sh
