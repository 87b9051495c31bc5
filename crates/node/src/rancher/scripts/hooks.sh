#!/bin/sh
# Runs the operator's scripts for this stage, each until it has succeeded once.
# shellcheck source-path=SCRIPTDIR source=../../setup/scripts/common.sh
. /usr/local/lib/kedger/common

for hook in "/etc/kedger/hooks/$STAGE"-*; do
  name=${hook##*/}
  [ ! -e "$STATE/$name.done" ] || continue
  set -- bash -e
  if [ "$(head -c 2 "$hook")" = '#!' ]; then
    chmod 700 "$hook"
    set --
  fi
  # What it prints may be as secret as its text, so it stays on the machine.
  (umask 077 && : >"$STATE/$name.log")
  HOME=/root "$@" "$hook" </dev/null >"$STATE/$name.log" 2>&1 ||
    fail "its script $name ended with status $?" "" "read $STATE/$name.log on the machine"
  touch "$STATE/$name.done"
done
