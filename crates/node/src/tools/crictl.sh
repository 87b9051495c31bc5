#!/bin/sh
# crictl, for this node's container runtime.
set -eu
# shellcheck source=/dev/null
. /etc/kedger/settings
export CONTAINER_RUNTIME_ENDPOINT="${CONTAINER_RUNTIME_ENDPOINT:-unix://$SOCKET}"
case ${PRODUCT:-} in
k3s) exec k3s crictl "$@" ;;
rke2) exec /var/lib/rancher/rke2/bin/crictl "$@" ;;
esac
program=$(/usr/local/lib/kedger/tool crictl)
exec "$program" "$@"
