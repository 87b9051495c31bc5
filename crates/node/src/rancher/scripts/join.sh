#!/bin/sh
# Starts an agent, and waits for the kubelet. The unit itself is not active until the node has the
# pod range that kedger gives it afterwards.
# shellcheck source-path=SCRIPTDIR source=../../setup/scripts/common.sh
. /usr/local/lib/kedger/common

if [ -n "$SUPERVISOR" ]; then
  # The token has the agent check whom it talks to.
  await kedger-host "the API at $SUPERVISOR" get --insecure "$SUPERVISOR/ping"
  launch "$UNIT"
fi
launch kedger-metrics
await "$UNIT" "the kubelet" get http://127.0.0.1:10248/healthz
