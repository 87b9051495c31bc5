#!/bin/sh
# inspect QUESTION...: looks at this machine, and changes nothing on it, so a full disk is no
# hindrance. Each line of the answer is a topic, a subject and a value, with tabs between them.
#
#   reports=FILE              the end of the set-up's record
#   unit=NAME                 a unit's state, and its last words if it has been unwell
#   journal=NAME              a unit's last words in any case
#   program=NAME,LOGS,[POD]   the end of its newest log, and whether it keeps ending
#   folder=PATH               the room on its file system
#   certificates=PATTERN      the first certificate in each of these files, and never a key
#   etcd=NAME,URL[,PEER]...   a member's metrics, and without a leader, whether each PEER answers
#   api=URL[,CERT,KEY]        what an API server says of its readiness
#   connect=ADDRESS:PORT      whether a connection can be made
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

# say TOPIC [SUBJECT]. Short lines are written whole, however many jobs write at once.
say() {
  while IFS= read -r line || [ -n "$line" ]; do
    printf '%s\t%s\t%.3000s\n' "$1" "${2:-}" "$line"
  done
}

get() {
  curl -sSk --noproxy '*' --max-time 1.5 "$@" 2>&1
}

journal() {
  timeout 2 journalctl -q -b -o cat -n 60 -u "$1" | say journal "$1"
}

# A pod that has run since the boot may wait minutes for its next start. Any other program waits seconds.
# shellcheck disable=SC2086,SC2012
program() {
  name=$1 logs=$2 pod=${3:-}
  newest=$(ls -t $logs | head -n 1)
  [ -n "$newest" ] || return 0
  tail -n 60 "$newest" | sed -E 's/^[^ ]+ std(out|err) [FP] //' | say log "$name"
  ! grep -qsxF -- "$(printf %.15s "$name")" /proc/[0-9]*/comm || return 0
  if [ -n "$pod" ]; then
    [ -n "$(find "$newest" -newer "$pod" -newer /run/kedger/address)" ] || return 0
  else
    [ -n "$(find "$newest" -newermt '-10 seconds')" ] || return 0
  fi
  echo yes | say crashing "$name"
}

units() {
  timeout 3 systemctl show -p Id,ActiveState,SubState,Result,NRestarts,Job,InactiveExitTimestampMonotonic -- "$@" |
    awk -v RS= '{ gsub("\n", " "); print }' | while read -r state; do
    name=${state#*Id=}
    name=${name%%.service*}
    printf 'unit\t%s\t%s\n' "$name" "$state"
    case "$state " in
    *" ActiveState=failed "* | *" ActiveState=activating "* | *NRestarts=[1-9]*) journal "$name" & ;;
    esac
  done
}

certificates() {
  awk '/^-----BEGIN CERTIFICATE/ { inside = 1; text = ""; next }
    /^-----/ { if (inside && !seen[FILENAME]++) { print "certificate\t" FILENAME "\t" text; fflush() } inside = 0 }
    inside { text = text $0 }' "$@"
}

connect() {
  # shellcheck disable=SC2016
  said=$(timeout 1.5 bash -c ': <>"/dev/tcp/$1/$2"' connect "${1%:*}" "${1##*:}" 2>&1)
  case $? in
  0) said=open ;;
  124) said="no answer" ;;
  esac
  printf 'connect\t%s\t%s\n' "$1" "${said##*: }"
}

etcd() {
  name=$1
  metrics=$(get "$2" | grep -E '^etcd_(server_has_leader|disk_wal_fsync_duration_seconds_(sum|count)) ')
  printf %s "$metrics" | say etcd "$name"
  shift 2
  case $metrics in *"has_leader 0"*) for peer; do connect "$peer" & done ;; esac
}

api() {
  get -w '\nstatus %{http_code}' ${2:+--cert "$2" --key "$3"} "$1" | grep -v '^\[+\]' | say api
}

answer() {
  date +%s | say time
  say uptime </proc/uptime
  ip -br address | grep -Ev '^(veth|cali|lxc)' | say address
  ip -4 route show default | say route
  ss -Hltn | say listening
  grep -s ^nameserver /etc/resolv.conf | say resolver
  [ ! -e /run/cloud-init/result.json ] || tr -d '\n' </run/cloud-init/result.json | say cloud-init
  names=
  for question; do
    subject=${question#*=}
    # shellcheck disable=SC2086
    case $question in
    reports=*) tail -n 30 "$subject" | say report ;;
    unit=*) names="$names $subject.service" ;;
    journal=*) journal "$subject" & ;;
    program=*) (IFS=, && set -f && set -- $subject && set +f && unset IFS && program "$@") & ;;
    folder=*) timeout 2 stat -f -c '%a %S %d %c' "$subject" | say folder "$subject" & ;;
    certificates=*) certificates $subject ;;
    etcd=*) (IFS=, && set -- $subject && unset IFS && etcd "$@") & ;;
    api=*) (IFS=, && set -- $subject && unset IFS && api "$@") & ;;
    connect=*) connect "$subject" & ;;
    esac
  done
  # shellcheck disable=SC2086
  units $names
}

# The pipe stays open until the last job has ended. What is absent is an answer too, so errors are not.
answer "$@" </dev/null 2>/dev/null | cat
