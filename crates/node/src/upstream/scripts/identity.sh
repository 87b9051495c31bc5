#!/bin/sh
# Gives a pool's server what nobody is there to give it: its provider ID and a serving certificate.
# shellcheck source-path=SCRIPTDIR source=../../setup/scripts/common.sh
. /usr/local/lib/kedger/common

id=$(cat /var/lib/cloud/data/instance-id)
echo "POOL_FLAGS=--provider-id=$PROVIDER$id" >/etc/kedger/pool.env

cd /var/lib/kubelet/pki
umask 077
openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout pool-server.key \
  -CA pool-authority.pem -days 3650 -subj /CN=kubelet -addext extendedKeyUsage=serverAuth \
  -addext "subjectAltName=IP:$(cat /run/kedger/address)" >pool-server.crt
openssl x509 -in pool-authority.pem >>pool-server.crt
