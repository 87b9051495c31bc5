#!/bin/sh
# Runs in a new network namespace, and wires it to the router's bridge.
set -eu
: "${ROUTER:?}" "${LINK:?}" "${MAC:?}" "${ADDRESS:?}" "${PREFIX:?}" "${GATEWAY:?}"

# The kernel frees the last boot's namespace in its own time, so that one's link may still be there.
nsenter --net="$ROUTER" ip link delete dev "$LINK" 2>/dev/null || true
nsenter --net="$ROUTER" ip link add name "$LINK" up master lan \
    type veth peer name eth0 address "$MAC" netns $$
ip -batch - <<END
link set dev lo up
address add $ADDRESS/$PREFIX dev eth0
link set dev eth0 up
route add default via $GATEWAY
END
