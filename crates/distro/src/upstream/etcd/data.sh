#!/bin/sh
# Looks after the data of a control plane's etcd members. It is sent along and never stored.
#
#   stores NAME...                            says what each volume holds
#   mount NAME UNIT_TEXT                      lets go of a volume that is gone, and takes the new one
#   clear NAME                                stops the member, and moves its data aside
#   join NAME MEMBERS STATE                   starts it, blank, in a new or existing cluster of those
#   release NAME                              lets it run, and the API server use it
#   hold NAME...                              stops the API and the members until their release
#   stop NAME...                              stops the members, and flushes their volumes
#   unpack NAME MEMBER PEER MEMBERS TOKEN REVISION    makes data of it, beside the data in use
#   swap NAME...                              puts that data in place
#
# NAME is a member's unit. An answer's lines are a topic, NAME and a value, with tabs between them.
set -eu
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
STATE=/var/lib/kedger STAGES=/usr/local/lib/kedger/stages
API="kube-apiserver kube-controller-manager kube-scheduler"

# A volume that was taken from a running machine stays mounted, and takes no writes.
is_mounted() {
  mountpoint -q "/mnt/$1" && touch "/mnt/$1" && sync "/mnt/$1"
}

has_log() {
  set -- "/mnt/$1/data/member/wal"/*.wal
  [ -e "$1" ]
}

# A member that crashes for another reason would do so on new data too.
is_damaged() {
  # After its first crash, a unit waits for a restart that is not counted yet.
  [ "$(systemctl show -P SubState "$1")" != running ] &&
    systemctl show -p NRestarts,SubState "$1" | grep -qE '=(auto-restart|[1-9])' &&
    journalctl --no-pager -q -o cat -b --since=-10s "_SYSTEMD_UNIT=$1.service" |
    grep -E '^panic: |"level":"(panic|fatal)"' | sed 's/"stacktrace".*//' |
      grep -Eiq 'wal[ :p]|crc|snapshot|database|backend|freepages|page |tocommit|corrupt'
}

store() {
  if ! is_mounted "$1"; then
    echo absent
  elif ! has_log "$1"; then
    echo blank
  elif [ -e "$STATE/$1.held" ]; then
    echo held
  elif is_damaged "$1"; then
    echo damaged
  elif [ -e "$STATE/$1.joining" ]; then
    echo held
  else
    echo filled
  fi
}

remount() {
  unit=/etc/systemd/system/$1-volume.service
  [ -e "$STATE/received" ] || return 0
  if printf %s "$2" | cmp -s - "$unit"; then
    systemctl -q is-active "$1-volume" || return 0
    ! is_mounted "$1" || return 0
  fi
  printf %s "$2" >"$unit.next"
  systemctl stop "$1" "$1-volume"
  ! grep -q " /mnt/$1 " /proc/mounts || umount -l "/mnt/$1"
  mv "$unit.next" "$unit"
  systemctl daemon-reload
  ! systemctl -q is-enabled "$1" || systemctl start --no-block "$1"
}

# halt NAME: its unit stays off, also after a reboot, unless it has data or is told to join.
halt() {
  rm -f "$STATE/founding" "$STATE/$1.founders" "$STATE/$1.joining"
  systemctl daemon-reload
  systemctl stop "$1"
  systemctl reset-failed "$1" 2>/dev/null || true
}

# One generation is kept. Scraps, and data that no member has run on, do not take its place.
set_aside() {
  data=/mnt/$1/data
  [ -e "$data" ] || return 0
  if [ -e "$data/unused" ] || { [ -e "$data.old" ] && ! has_log "$1"; }; then
    rm -rf "$data"
  else
    rm -rf "$data.old"
    mv "$data" "$data.old"
  fi
}

join() {
  wanted="ETCD_INITIAL_CLUSTER_STATE=$3
ETCD_INITIAL_CLUSTER=$2"
  case $(systemctl show -P ActiveState "$1") in
  inactive | failed) ;;
  *) [ "$(cat "$STATE/$1.joining" 2>/dev/null)" != "$wanted" ] || return 0 ;;
  esac
  halt "$1"
  set_aside "$1"
  rm -f "$STATE/$1.held"
  printf '%s\n' "$wanted" >"$STATE/$1.joining"
  systemctl start "$1"
}

# An API server takes long to stop without its etcd, and has nothing to finish.
stop_api() {
  systemctl stop kedger-revive 2>/dev/null || true
  # shellcheck disable=SC2086
  systemctl stop --no-block $API
  systemctl kill -s KILL kube-apiserver 2>/dev/null || true
  # shellcheck disable=SC2086
  systemctl stop $API
  # shellcheck disable=SC2086
  systemctl reset-failed $API 2>/dev/null || true
}

# Whoever has been without etcd for a while would back off for as long again.
release() {
  exec 9>/run/kedger-release.lock
  flock 9
  rm -f "/mnt/$1/data/unused" "$STATE/$1.held" "$STATE/$1.joining"
  sync -f "$STATE" "/mnt/$1"
  systemctl start "$1"
  if [ -e "$STATE/complete" ]; then
    stop_api
    systemd-run -q --collect --unit kedger-revive \
      sh -c "$STAGES/etcd && $STAGES/control-plane && systemctl restart kubelet"
  else
    for unit in $API; do
      ! systemctl -q is-enabled "$unit" || systemctl start --no-block "$unit"
    done
  fi
}

hold() {
  for name; do touch "$STATE/$name.held"; done
  sync -f "$STATE"
  systemctl -q disable --now kedger-backup.timer 2>/dev/null || true
  stop_api
  for name; do
    # A leader would try to hand over to members that are stopping too.
    systemctl stop --no-block "$name"
    systemctl kill -s KILL "$name" 2>/dev/null || true
    halt "$name"
  done
}

unpack() {
  snapshot=/mnt/$1/snapshot next=/mnt/$1/data.next
  has=$(etcdutl snapshot status -w json "$snapshot" | sed -n 's/.*"revision":\([0-9]*\).*/\1/p')
  bump=$(($6 - ${has:?the snapshot has no revision}))
  # It is less only if a clock was wrong.
  [ $bump -ge 1000000000 ] || bump=1000000000
  rm -rf "$next"
  etcdutl snapshot restore "$snapshot" --data-dir "$next" --name "$2" --initial-advertise-peer-urls "$3" \
    --initial-cluster "$4" --initial-cluster-token "$5" --bump-revision $bump --mark-compacted
  touch "$next/unused"
  rm "$snapshot"
}

swap() {
  [ -e "/mnt/$1/data.next/unused" ]
  set_aside "$1"
  mv "/mnt/$1/data.next" "/mnt/$1/data"
  sync -f "/mnt/$1"
}

main() {
  command=$1
  shift
  case $command in
  stores) for name; do printf 'store\t%s\t%s\n' "$name" "$(store "$name")"; done ;;
  mount) remount "$@" ;;
  clear)
    halt "$1"
    set_aside "$1"
    ;;
  join | release | hold | unpack) "$command" "$@" ;;
  swap) for name; do swap "$name"; done ;;
  stop)
    for name; do [ ! -e "/etc/systemd/system/$name.service" ] || systemctl stop "$name"; done
    for name; do ! mountpoint -q "/mnt/$name" || sync -f "/mnt/$name"; done
    ;;
  *) exit 2 ;;
  esac
}

main "$@" </dev/null
