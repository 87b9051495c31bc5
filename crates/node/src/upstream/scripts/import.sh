#!/bin/sh
# Imports an OCI or Docker archive, compressed with gzip or not, from standard input.
# shellcheck source-path=SCRIPTDIR source=../../setup/scripts/common.sh
. /usr/local/lib/kedger/common

# The transfer service of containerd 2 reports in a form meant for terminals.
local=
! ctr images import --help | grep -q -- --local || local=--local
gzip -dcf | ctr -n k8s.io images import $local - >"$STATE/imported"
sed -n 's/^unpacking \([^ ]*\) .*/\1/p' "$STATE/imported"
