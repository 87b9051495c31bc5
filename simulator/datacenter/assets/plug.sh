#!/bin/sh
# plug.sh OWNER
# Runs in the network namespace of a server, a balancer or the outside. Gives it each interface that a
# file beside this script describes: bare for a server, and for the others set up as a DHCP client
# would. Interfaces are removed from the router's side.
set -eu
owner=$(dirname "$0")/$1

# A boot and a hot plug can meet.
exec 9>"$owner.lock"
flock 9

connect() {
    # The kernel frees the last boot's namespace in its own time, so that one's wire may be there.
    nsenter --net="$router" ip link delete dev "wire$port" 2>/dev/null
    nsenter --net="$router" ip link add name "wire$port" group "$port" mtu "$mtu" up master "port$port" \
        type veth peer name "$link" address "$mac" mtu "$mtu" netns $$ || return
    tail -n +2 "$1" | ip -batch - || return
    # Neighbours may remember an earlier holder of the address. Setting the hardware address tells them.
    echo 1 >"/proc/sys/net/ipv4/conf/$link/arp_notify"
    ip link set dev "$link" address "$mac"
    echo 0 >"/proc/sys/net/ipv4/conf/$link/arp_notify"
    [ "$link" = "$name" ] || ip -batch - <<END
address flush dev $link
link set dev $link down
link set dev $link name $name
END
}

plug() {
    read -r port name link mac mtu router <"$1" || return
    if ip link show dev "$name" >/dev/null 2>&1; then
        # The network may have grown. If not, the routes are there already.
        grep '^route .* via ' "$1" | ip -force -batch - 2>/dev/null || true
    else
        connect "$1"
    fi
}

ip link set dev lo up
for file in "$owner"-*.plug; do
    # It may be unplugged meanwhile.
    if [ -e "$file" ]; then plug "$file" || [ ! -e "$file" ]; fi
done
