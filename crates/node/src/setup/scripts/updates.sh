#!/bin/sh
# Sees to the program that installs security updates, without holding the set-up up.
# shellcheck source-path=SCRIPTDIR source=common.sh
. /usr/local/lib/kedger/common

# A container shares its host's kernel, and is recreated from its image more easily than updated.
if [ "$UPDATES" = 1 ] && ! command -v unattended-upgrade >/dev/null && ! systemd-detect-virt -qc; then
  systemd-run -q --collect -u kedger-updates -p Restart=on-failure -p RestartSec=600 -E DEBIAN_FRONTEND=noninteractive \
    sh -c 'apt-get -q update && apt-get -qy install unattended-upgrades' || true
fi
