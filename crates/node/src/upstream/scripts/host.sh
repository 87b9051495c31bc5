#!/bin/sh
# Prepares the kernel and the network for pods at every boot, and notes what the units need.
# shellcheck source-path=SCRIPTDIR source=../../setup/scripts/common.sh
. /usr/local/lib/kedger/common

grep -qw overlay /proc/filesystems || modprobe overlay
[ -d /proc/sys/net/bridge ] || modprobe br_netfilter
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables

# rule TABLE CHAIN RULE...
rule() {
  table=$1
  shift
  iptables -w -t "$table" -C "$@" 2>/dev/null || iptables -w -t "$table" -A "$@"
}
# Whatever reaches the metadata address can read user data. The raw table is ahead of every CNI.
rule raw PREROUTING -d 169.254.169.254 -j DROP
rule nat POSTROUTING -s "$POD_RANGE" ! -d "$POD_NETWORK" -j MASQUERADE

until address=$(ip -4 -o address show to "$NETWORK" | awk '{ sub("/.*", "", $4); print $4; exit }') && [ -n "$address" ]; do
  sleep 0.5
done

# Pods cannot reach systemd-resolved's stub on the machine's loopback.
mkdir -p /run/kedger
resolvers=/run/systemd/resolve/resolv.conf
[ -s $resolvers ] || resolvers=/etc/resolv.conf
ln -sf $resolvers /run/kedger/resolv.conf

# A container shares its host's kernel and disk, which are not its own to tune or to tidy.
kubelet=kubelet proxy=
if systemd-detect-virt -qc; then
  kubelet=kubelet-in-container proxy=--conntrack-max-per-core=0
fi
printf '%s\n' "NODE_IP=$address" "KUBELET_CONFIG=/etc/kubernetes/$kubelet.json" "KUBE_PROXY_FLAGS=$proxy" >/run/kedger/host.env
