#!/bin/sh
# Starts the API server, and then what would only fail without it.
# shellcheck source-path=SCRIPTDIR source=../../setup/scripts/common.sh
. /usr/local/lib/kedger/common

launch kube-apiserver
await kube-apiserver "its API server" get --cacert /etc/kubernetes/pki/ca.crt "$API/readyz"
launch kube-controller-manager kube-scheduler
