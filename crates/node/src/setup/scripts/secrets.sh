#!/bin/sh
# Waits for the files that user data must not hold.
# shellcheck source-path=SCRIPTDIR source=common.sh
. /usr/local/lib/kedger/common

[ -e "$STATE/received" ] || report running "waiting for its secrets, which \`kedger update cluster --yes\` brings"
until [ -e "$STATE/received" ]; do
  sleep 0.1
done
