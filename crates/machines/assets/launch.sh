#!/bin/bash
# launch.sh LOG CGROUP... -- COMMAND...
# Starts COMMAND in the given cgroups, sharing nothing with the caller but standard input.
# Standard output is the caller's lock: if the caller dies, the next one waits until COMMAND can be
# found in its cgroups.
set -eu
log=$1
shift
while [[ $1 != -- ]]; do
    echo $$ >"$1/cgroup.procs"
    shift
done
shift

for path in /proc/self/fd/*; do
    fd=${path##*/}
    if ((fd > 2)); then exec {fd}>&-; fi
done
umask 022
exec setsid --fork "$@" >>"$log" 2>&1
