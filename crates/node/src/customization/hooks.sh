#!/bin/sh
# Tells of a hook that has failed, which the next run then starts again.
# shellcheck source-path=SCRIPTDIR source=../setup/scripts/common.sh
. /usr/local/lib/kedger/common

for started in "$STATE"/started/*; do
  unit=${started##*/}
  if [ -e "$started" ] && systemctl -q is-failed "$unit"; then
    rm "$started"
    # What it prints may be as secret as its text, so it stays on the machine.
    fail "its hook $unit failed" "" "read \`journalctl -u $unit\` on the machine"
  fi
done
