#!/bin/sh
# Where a server's etcd member is, for the script that follows.
set -eu
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
# shellcheck source=/dev/null
. /etc/kedger/settings
PKI=/var/lib/rancher/$PRODUCT/server/tls/etcd
# shellcheck disable=SC2034
CA=$PKI/server-ca.crt CERT=$PKI/client.crt KEY=$PKI/client.key

client_url() { echo https://127.0.0.1:2379; }
peer_url() { echo "https://$(cat /run/kedger/address):2380"; }

# as_peer NAME CURL...
as_peer() {
  shift
  "$@" --cacert "$PKI/peer-ca.crt" --cert "$PKI/peer-server-client.crt" --key "$PKI/peer-server-client.key"
}

