#!/bin/sh
# Starts the API server, and then what would only fail without it.
# shellcheck source-path=SCRIPTDIR source=../../setup/scripts/common.sh
. /usr/local/lib/kedger/common

launch kube-apiserver
await kube-apiserver "its API server" get --cacert /etc/kubernetes/pki/ca.crt "$API/readyz"
launch kube-controller-manager kube-scheduler
# Another control plane's would hide that a change has broken them.
if [ -n "${ASPECTS:-}" ]; then
  await kube-controller-manager "its controller manager" get -k https://127.0.0.1:10257/healthz
  await kube-scheduler "its scheduler" get -k https://127.0.0.1:10259/healthz
fi
