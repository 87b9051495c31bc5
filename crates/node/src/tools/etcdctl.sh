#!/bin/sh
# etcdctl, for this machine's member of etcd main. etcdctl refuses an option that is given both as a
# flag and as a variable, so each default is added only if the caller has given neither.
# shellcheck source=/dev/null
. /etc/kedger/etcdctl
given=" $* "
lacks() {
  case $given in *" --$1 "* | *" --$1="*) return 1 ;; esac
  [ -z "$2" ]
}
# shellcheck disable=SC2153
{
  ! lacks endpoints "${ETCDCTL_ENDPOINTS:-}" || set -- --endpoints="$ENDPOINTS" "$@"
  ! lacks cacert "${ETCDCTL_CACERT:-}" || set -- --cacert="$CACERT" "$@"
  ! lacks cert "${ETCDCTL_CERT:-}" || set -- --cert="$CERT" "$@"
  ! lacks key "${ETCDCTL_KEY:-}" || set -- --key="$KEY" "$@"
}
exec /usr/local/bin/etcdctl "$@"
