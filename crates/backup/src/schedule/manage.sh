#!/bin/sh
# Looks after a control plane's backup schedule. It is sent along and never stored.
#
#   install   replaces it with the archive on standard input, runs it once, and starts its timer
#   report    prints the timer's state, the seconds since the newest backup, and the last failure
#   list      prints the index of each of the machine's own backups on a line
set -eu
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
UNIT=kedger-backup STATE=/var/lib/kedger-backup

case $1 in
install)
  systemctl stop $UNIT.timer $UNIT.service 2>/dev/null || true
  rm -rf "/etc/${UNIT:?}" /usr/local/lib/$UNIT $STATE/due $STATE/failure
  umask 022
  tar -xpf - -C /
  sync /etc/$UNIT/* /usr/local/lib/$UNIT/* /etc/systemd/system/$UNIT.*
  install -d -m 700 $STATE
  # The timer starts either way, since the cause may pass.
  trap 'systemctl -q enable --now $UNIT.timer' EXIT
  CONFIGURATION_DIRECTORY=/etc/$UNIT STATE_DIRECTORY=$STATE /usr/local/lib/$UNIT/run now </dev/null
  ;;
report)
  systemctl is-active $UNIT.timer || true
  if [ -s $STATE/newest ]; then echo $(($(date +%s) - $(cat $STATE/newest))); else echo; fi
  [ ! -e $STATE/failure ] || cat $STATE/failure
  ;;
list) cat $STATE/snapshots/*.json 2>/dev/null || true ;;
*) exit 2 ;;
esac
