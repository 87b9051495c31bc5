#!/bin/sh
# Prepares the kernel and the network for pods at every boot, and notes what the units need.
# shellcheck source-path=SCRIPTDIR source=../../setup/scripts/common.sh
. /usr/local/lib/kedger/common

grep -qw overlay /proc/filesystems || modprobe overlay
[ -d /proc/sys/net/bridge ] || modprobe br_netfilter
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables

# Whatever reaches the metadata address can read user data. The raw table is ahead of every CNI.
rule raw PREROUTING -d 169.254.169.254 -j DROP
[ -z "$MASQUERADED" ] || rule nat POSTROUTING -s "$MASQUERADED" ! -d "$POD_NETWORK" -j MASQUERADE

/usr/local/lib/kedger/stages/network
address=$(cat /run/kedger/address)

# Pods cannot reach systemd-resolved's stub on the machine's loopback.
resolvers=/run/systemd/resolve/resolv.conf
[ -s $resolvers ] || resolvers=/etc/resolv.conf
ln -sf $resolvers /run/kedger/resolv.conf

# A container shares its host's kernel and disk, which are not its own to tune or to tidy.
kubelet=kubelet proxy=
if systemd-detect-virt -qc; then
  kubelet=kubelet-in-container proxy=--conntrack-max-per-core=0
fi
printf '%s\n' "NODE_IP=$address" "KUBELET_CONFIG=/etc/kubernetes/$kubelet.json" "KUBE_PROXY_FLAGS=$proxy" >/run/kedger/host.env
