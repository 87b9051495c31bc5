#!/bin/sh
# Prepares the machine. The container runtime comes with the distribution.
# shellcheck source-path=SCRIPTDIR source=../../setup/scripts/common.sh
. /usr/local/lib/kedger/common

systemctl start kedger-host || fail "its kernel cannot be prepared for pods" "$(last_words kedger-host)"
