#!/bin/sh
# Looks after a control plane's backup schedule. It is sent along and never stored.
#
#   install   replaces it with the archive on standard input, and starts it
#   remove    stops and removes it, with its credential
#   report    prints the timer's state, the seconds since the newest backup, and the last failure
set -eu
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
UNIT=kedger-backup STATE=/var/lib/kedger-backup

remove() {
  [ ! -e /etc/systemd/system/$UNIT.timer ] || systemctl -q disable --no-reload $UNIT.timer
  systemctl stop $UNIT.timer $UNIT.service 2>/dev/null || true
  rm -rf "/etc/${UNIT:?}" /usr/local/lib/$UNIT /etc/systemd/system/$UNIT.* $STATE/due $STATE/failure
}

case $1 in
install)
  remove
  umask 022
  tar -xpf - -C /
  sync /etc/$UNIT/* /usr/local/lib/$UNIT/* /etc/systemd/system/$UNIT.*
  systemctl -q enable --now $UNIT.timer
  ;;
remove)
  remove
  rm -rf $STATE
  systemctl daemon-reload
  ;;
report)
  systemctl is-active $UNIT.timer || true
  if [ -s $STATE/newest ]; then echo $(($(date +%s) - $(cat $STATE/newest))); else echo; fi
  [ ! -e $STATE/failure ] || cat $STATE/failure
  ;;
*) exit 2 ;;
esac
