#!/bin/sh
# Where a control plane's etcd members are, each by its unit, for the script that follows.
set -eu
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
PKI=/etc/kubernetes/pki
# shellcheck disable=SC2034
CA=$PKI/etcd-ca.crt CERT=$PKI/etcd-client.pem KEY=$PKI/etcd-client.pem

# setting NAME FLAG
setting() {
  sed -n "s/^ *--$2=\([^ ]*\).*/\1/p" "/etc/systemd/system/$1.service"
}

client_url() { setting "$1" advertise-client-urls; }
peer_url() { setting "$1" listen-peer-urls; }

# as_peer NAME CURL...
as_peer() {
  pem=$PKI/$1-peer.pem
  shift
  "$@" --cacert "$CA" --cert "$pem"
}

