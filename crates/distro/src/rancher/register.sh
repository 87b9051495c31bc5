#!/bin/sh
# register NODE: restarts the node, whose kubelet registers only as it starts. A server takes its API
# along, so it is waited for. This is sent along and never stored.
set -eu
# shellcheck source=/dev/null
. /etc/kedger/settings
SERVICE=/usr/local/lib/kedger/service

is_registered() {
  $SERVICE ask "/api/v1/nodes/$1" >/dev/null 2>&1
}

main() {
  if [ -n "$SUPERVISOR" ] || ! is_registered "$1"; then systemctl stop "$UNIT"; fi
  systemctl start --no-block "$UNIT"
  [ -z "$SUPERVISOR" ] || return 0
  give_up=$(($(date +%s) + 180))
  until is_registered "$1" || [ "$(date +%s)" -gt $give_up ]; do sleep 0.5; done
}

main "$@" </dev/null
