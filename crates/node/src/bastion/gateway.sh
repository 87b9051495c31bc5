#!/bin/sh
# Masquerades for the cluster's network, and passes the API's port on to its balancer. The cloud's
# firewall decides who may use that port.
# shellcheck source-path=SCRIPTDIR source=../setup/scripts/common.sh
. /usr/local/lib/kedger/common

/usr/local/lib/kedger/stages/network
rule raw PREROUTING -d 169.254.169.254 -j DROP
rule nat POSTROUTING -s "$NETWORK" ! -d "$NETWORK" -j MASQUERADE
rule nat PREROUTING -p tcp --dport "${API#*:}" -m addrtype --dst-type LOCAL -j DNAT --to-destination "$API"
rule nat POSTROUTING -m conntrack --ctstate DNAT -j MASQUERADE
rule filter FORWARD -s "$NETWORK" -j ACCEPT
rule filter FORWARD -m conntrack --ctstate DNAT,ESTABLISHED,RELATED -j ACCEPT
iptables -w -P FORWARD DROP
echo 1 >/proc/sys/net/ipv4/ip_forward
