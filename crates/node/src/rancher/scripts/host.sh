#!/bin/sh
# Prepares the kernel and the network for pods at every boot, and notes what only the machine knows.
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

mkdir -p "/etc/rancher/$PRODUCT/config.yaml.d"
{
  echo "node-ip: $address"
  ! $FLANNEL || ip -4 -o address show to "$address" | awk '{ print "flannel-iface: " $2; exit }'
  # A container shares its host's disk, so it cannot free space. This file is read after
  # config.yaml and would win, so it leaves out the flags that the manifest sets.
  if systemd-detect-virt -qc; then
    flags=
    for flag in image-gc-high-threshold=100 'eviction-hard=memory.available<100Mi'; do
      grep -q "${flag%%=*}=" "/etc/rancher/$PRODUCT/config.yaml" || flags="${flags:+$flags, }\"$flag\""
    done
    echo "kubelet-arg+: [$flags]"
  fi
} >"/etc/rancher/$PRODUCT/config.yaml.d/20-kedger-machine.yaml"

# Nobody is there to give a pool's server its provider ID.
[ -z "${PROVIDER:-}" ] || echo "kubelet-arg+: [\"provider-id=$PROVIDER$(cat /var/lib/cloud/data/instance-id)\"]" \
  >"/etc/rancher/$PRODUCT/config.yaml.d/30-kedger-pool.yaml"
