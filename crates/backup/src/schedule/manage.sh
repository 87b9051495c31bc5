#!/bin/sh
# Looks after a control plane's backup schedule. It is sent along and never stored.
#
#   install   replaces it with the archive on standard input, runs it once, and starts its timer
#   has-age   succeeds if the machine's age program has the SHA-256 sum $2
#   put-age   replaces that program with standard input, which must have that sum
#   report    prints the timer's state, the seconds since the newest backup, and the last failure
#   list      prints the index of each of the machine's own backups on a line
set -eu
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
UNIT=kedger-backup STATE=/var/lib/kedger-backup
PROGRAMS=/usr/local/lib/$UNIT

has_sum() { [ -x "$1" ] && echo "$2  $1" | sha256sum --check --quiet >&2; }

case $1 in
install)
  systemctl stop $UNIT.timer $UNIT.service 2>/dev/null || true
  [ ! -d $PROGRAMS ] || find $PROGRAMS -mindepth 1 ! -name age -delete
  rm -rf "/etc/${UNIT:?}" $STATE/due $STATE/failure
  umask 022
  tar -xpf - -C /
  sync /etc/$UNIT/* $PROGRAMS/* /etc/systemd/system/$UNIT.*
  install -d -m 700 $STATE
  # The timer starts either way, since the cause may pass.
  trap 'systemctl -q enable --now $UNIT.timer' EXIT
  CONFIGURATION_DIRECTORY=/etc/$UNIT STATE_DIRECTORY=$STATE $PROGRAMS/run now </dev/null
  ;;
has-age) has_sum $PROGRAMS/age "$2" ;;
put-age)
  install -d $PROGRAMS
  cat >$PROGRAMS/age.new
  chmod 755 $PROGRAMS/age.new
  has_sum $PROGRAMS/age.new "$2"
  # A follower's first run takes no backup, and so would not notice a build that cannot run here.
  $PROGRAMS/age.new --version
  sync $PROGRAMS/age.new
  mv $PROGRAMS/age.new $PROGRAMS/age
  ;;
report)
  systemctl is-active $UNIT.timer || true
  if [ -s $STATE/newest ]; then echo $(($(date +%s) - $(cat $STATE/newest))); else echo; fi
  [ ! -e $STATE/failure ] || cat $STATE/failure
  ;;
list) cat $STATE/snapshots/*.json 2>/dev/null || true ;;
*) exit 2 ;;
esac
