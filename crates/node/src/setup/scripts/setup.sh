#!/bin/sh
# setup start          begins the set-up, or takes it up again after a failure
# setup run            runs the stages; this is kedger-setup.service
# setup receive        unpacks the machine's secrets from standard input, once
# setup lacking        prints the sum of each download that is not in place
# setup take SUM       takes that download from standard input
# setup stop STAGE     stops the set-up if it is still in that stage
# setup use-host-key   puts to use the SSH host key that replaces the one from user data
# shellcheck source-path=SCRIPTDIR source=common.sh
. /usr/local/lib/kedger/common
mkdir -p "$STATE"
KEY=/etc/ssh/ssh_host_ed25519_key

start() {
  [ ! -e "$STATE/complete" ] || return 0
  [ -d /run/systemd/system ] ||
    fail "its image does not run systemd" "process 1 is $(cat /proc/1/comm)" "use a Debian or Ubuntu cloud image"
  ! systemctl -q is-active kedger-setup || return 0
  report running
  launch kedger-setup
}

run() {
  # shellcheck disable=SC2086,SC2153
  set -- ${FIRST:-} $STAGES
  count=0
  for STAGE; do
    count=$((count + 1))
    export STAGE POSITION="$count of $#"
    report running
    "/usr/local/lib/kedger/stages/$STAGE" 2>"$STATE/errors" || {
      [ $? = 99 ] || report failed "a command failed" "$(tail -n 5 "$STATE/errors")"
      exit 1
    }
  done
  # Nothing waits for the operator's tools, and a failed download is repeated at their first use.
  [ ! -e /etc/kedger/tools ] || systemd-run -q --collect --no-block --nice=19 /usr/local/lib/kedger/tool || true
  report complete
  touch "$STATE/complete"
}

case $1 in
start) start ;;
run) run ;;
receive)
  [ ! -e "$STATE/received" ] || exec cat >/dev/null
  tar -xpf - -C /
  # It is the last file, since tar also succeeds if its input ends between two.
  mv "$STATE/received.next" "$STATE/received"
  ;;
lacking)
  # shellcheck disable=SC2317,SC2329
  fetch() { [ -e "$PLACED/$2" ] || [ -d "$CACHE/$2" ] || echo "$2"; }
  each_download
  ;;
take)
  mkdir -p "$BROUGHT"
  cat >"$BROUGHT/part"
  # The machine may have got it by itself meanwhile, and cleared up.
  mv "$BROUGHT/part" "$BROUGHT/$2" || [ -e "$PLACED/$2" ]
  ;;
stop) [ "$(tail -n 1 "$STATE/stages" | cut -f 2)" != "$2" ] || systemctl stop kedger-setup ;;
use-host-key)
  # A key that is lost in a power cut would lock kedger out.
  sync "$KEY.next"
  mv "$KEY.next" "$KEY"
  mv "$KEY.next.pub" "$KEY.pub"
  sync /etc/ssh
  [ ! -d /run/systemd/system ] || systemctl try-reload-or-restart ssh
  ;;
*) exit 2 ;;
esac
