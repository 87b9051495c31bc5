#!/bin/sh
# Makes the machine a gateway, now and at every boot.
# shellcheck source-path=SCRIPTDIR source=../setup/scripts/common.sh
. /usr/local/lib/kedger/common

systemctl -q enable --no-reload kedger-gateway
systemctl start kedger-gateway || fail "it cannot forward packets" "$(last_words kedger-gateway)"
