#!/bin/bash
# Takes the cluster's backup if one is due and this control plane leads etcd. A timer runs it often.
#
# It keeps three files in its state folder:
#   due       when to look at the store again
#   newest    when the newest backup was taken, or else when the schedule began
#   failure   why the last attempt failed
set -euo pipefail
export LC_ALL=C TZ=UTC PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
umask 077
PROGRAMS=${0%/*} HOUR=3600 DAY=86400
# shellcheck source=/dev/null
. "${CONFIGURATION_DIRECTORY:?}/settings"
: "${ADDRESS:?}" "${FOLDER?}" "${ETCD:?}" "${INTERVAL:?}" "${RETENTION_DAYS:?}" "${RECIPIENT?}" "${NEEDS:?}" "${INDEX:?}"
cd "${STATE_DIRECTORY:?}"

# store list | put FILE NAME | delete NAME...
store() {
  if [[ -z $FOLDER ]]; then
    "$PROGRAMS/bucket" "$CONFIGURATION_DIRECTORY/bucket.json" "$@"
  else
    "$PROGRAMS/folder" "$FOLDER" "$@"
  fi
}

# The moment $1 as it is written in a backup's ID.
stamp() { date -d "@$1" +%Y%m%dT%H%M%SZ; }

# When the newest complete backup was taken. One from the future must not hold the schedule up.
newest_in_store() {
  local id
  id=$(awk -v now="$(stamp "$now")" '
    /^[0-9]+T[0-9]+Z-(scheduled|asked|upgrade)\.json$/ && substr($0, 1, 16) <= now { id = $0 }
    END { print id }' work/listing)
  [[ -z $id ]] || date -d "${id:0:8} ${id:9:2}:${id:11:2}:${id:13:2}" +%s
}

take() {
  local id cluster file snapshots='' encrypt=(cat)
  id=$(stamp "$now")-scheduled
  [[ -z $RECIPIENT ]] || encrypt=("$PROGRAMS/encrypt" "$RECIPIENT")
  for cluster in $ETCD; do
    file=$id.$cluster.db.gz${RECIPIENT:+.age}
    "$PROGRAMS/snapshot" take "$cluster" | gzip -1 | "${encrypt[@]}" >work/snapshot
    store put work/snapshot "$file"
    printf -v snapshots '%s,"%s":{"size":%d,"sha256":"%s"}' "$snapshots" "$cluster" \
      "$(stat -c %s work/snapshot)" "$(sha256sum <work/snapshot | cut -d ' ' -f 1)"
  done
  printf '%s,"id":"%s","taken":"%s","snapshots":{%s}}\n' \
    "${INDEX%\}}" "$id" "$(date -d "@$now" +%FT%TZ)" "${snapshots#,}" >work/index
  store put work/index "$id.json"
  echo "stored $id in $ADDRESS"
}

# It works from the listing of before the new backup, and so can never remove that.
prune() {
  local files
  awk -v expired="$(stamp $((now - RETENTION_DAYS * DAY)))" -v daily="$(stamp $((now - 7 * DAY)))" \
    -v hourly="$(stamp $((now - 24 * HOUR)))" -f "$PROGRAMS/prune.awk" work/listing work/listing >work/doomed
  mapfile -t files <work/doomed
  ((${#files[@]} == 0)) || store delete "${files[@]}"
}

attempt() {
  local newest need
  echo "no backup reaches $ADDRESS" >work/stage
  store list | sort >work/listing
  for need in $NEEDS; do
    grep -qxF "$need" work/listing && continue
    echo "it lacks $need, so this schedule is out of date; \`kedger update cluster --yes\` renews it" >&2
    return 1
  done
  newest=$(newest_in_store)
  [[ -z $newest ]] || echo "$newest" >newest
  newest=$(<newest)
  if ((now < newest + INTERVAL)); then
    echo $((newest + INTERVAL)) >due
    return
  fi
  take
  echo "$now" >newest
  echo $((now + INTERVAL)) >due
  echo "old backups are not pruned from $ADDRESS" >work/stage
  prune
}

now=$(date +%s)
# A time that is too far ahead was noted while the clock was wrong.
[[ -s newest && $(<newest) -le $now ]] || echo "$now" >newest
if [[ -s due && $(<due) -gt $now && $(<due) -le $((now + INTERVAL)) ]]; then exit 0; fi
if ! "$PROGRAMS/snapshot" leads main; then
  rm -f failure
  exit 0
fi

rm -rf work
mkdir work
trap 'rm -rf work' EXIT
# As a job, because a failure would not end a function that is called as a condition.
attempt 2>work/said &
if wait $!; then
  rm -f failure
else
  echo "$(<work/stage): $(tail -n 1 work/said | cut -c 1-500)" | tee failure >&2
  exit 1
fi
