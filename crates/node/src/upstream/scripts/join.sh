#!/bin/sh
# Starts the kubelet once the API answers; any earlier, it would back off for half a minute.
# shellcheck source-path=SCRIPTDIR source=../../setup/scripts/common.sh
. /usr/local/lib/kedger/common

await containerd "the API at $API" get --cacert /etc/kubernetes/pki/ca.crt "$API/readyz"
[ -L /var/lib/kubelet/pki/kubelet-client-current.pem ] || /usr/local/lib/kedger/credential use
# shellcheck disable=SC2086
launch $AGENTS kedger-metrics
await kubelet "the kubelet" get http://127.0.0.1:10248/healthz
# Its rules outlive it, so nothing else would show that a change has broken it.
proxies() {
  ss -Hltn 'sport = :10256' | grep -q . || [ "$(systemctl show -P SubState kube-proxy)" = start-pre ]
}
[ -z "${ASPECTS:-}" ] || [ "$AGENTS" = kubelet ] || await kube-proxy kube-proxy proxies
