#!/bin/sh
# Waits for the machine's address on the cluster's network, which may be attached late, and leaves
# it in /run/kedger/address. Units that need the network run this again at every boot.
# shellcheck source-path=SCRIPTDIR source=common.sh
. /usr/local/lib/kedger/common

# Interfaces' names differ from boot to boot and from type to type; their MAC addresses do not.
candidates() {
  ip -o link | awk -v mac="link/ether $MAC_PREFIX" 'index($0, mac) && !/ (cni|veth)/ { sub("[:@].*", "", $2); print $2 }'
}

locate() {
  for interface in $(candidates); do
    address=$(ip -4 -o address show dev "$interface" to "$NETWORK" | awk '{ sub("/.*", "", $4); print $4; exit }')
    [ -z "$address" ] || return 0
  done
  return 1
}

# Not every image configures an interface that appears after it has booted.
configure() {
  [ -n "$MAC_PREFIX" ] || return 0
  for interface in $(candidates); do
    ip link set "$interface" up
    if systemctl -q is-active systemd-networkd; then
      printf '[Match]\nMACAddress=%s\n[Network]\nDHCP=ipv4\n[DHCPv4]\nUseMTU=yes\n' \
        "$(cat "/sys/class/net/$interface/address")" >"/etc/systemd/network/50-kedger-$interface.network"
      networkctl reload
    else
      dhcpcd -4b "$interface" || dhclient -nw "$interface" || true
    fi
  done
}

tries=0
until locate; do
  [ $tries -lt 1200 ] || fail "it has no address in $NETWORK" "$(ip -br address)"
  [ $((tries % 40)) != 4 ] || report running "waiting for an address in $NETWORK" "$(ip -br address)"
  [ $((tries % 240)) != 60 ] || configure
  tries=$((tries + 1))
  sleep 0.25
done
mkdir -p /run/kedger
echo "$address" >/run/kedger/address

[ -n "$GATEWAY" ] || exit 0
ip route replace default via "$GATEWAY" dev "$interface" onlink
if systemctl -q is-active systemd-resolved; then
  mkdir -p /etc/systemd/resolved.conf.d
  printf '[Resolve]\nDNS=%s\n' "$RESOLVERS" >/etc/systemd/resolved.conf.d/kedger.conf
  systemctl restart systemd-resolved
else
  # shellcheck disable=SC2086
  printf 'nameserver %s\n' $RESOLVERS >/etc/resolv.conf
fi
