#!/bin/bash
# Takes a backup if one is due, and keeps it on this machine. If this control plane leads etcd, and
# has a way to the backup store, it also sends it there. A timer runs this often.
#
# With the argument "now" the leader does so at once, and a follower only looks into the store.
#
# Its state folder holds:
#   snapshots   this machine's own backups
#   due         when to look at the store again
#   newest      when the newest backup was taken that is where it should be
#   failure     why the last attempt failed
set -euo pipefail
export LC_ALL=C TZ=UTC PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
umask 077
PROGRAMS=${0%/*} AT_ONCE=${1:-} HOUR=3600 DAY=86400
# shellcheck source=/dev/null
. "${CONFIGURATION_DIRECTORY:?}/settings"
: "${ADDRESS?}" "${FOLDER?}" "${ETCD:?}" "${INTERVAL:?}" "${RETENTION_DAYS:?}" "${RECIPIENT?}" "${NEEDS:?}" "${INDEX:?}"
cd "${STATE_DIRECTORY:?}"

# store list NAME... | put FILE NAME | delete NAME...
store() {
  if [[ -z $FOLDER ]]; then
    "$PROGRAMS/bucket" "$CONFIGURATION_DIRECTORY/bucket.json" "$@"
  else
    "$PROGRAMS/folder" "$FOLDER" "$@"
  fi
}

# The moment $1 as it is written in a backup's ID.
stamp() { date -d "@$1" +%Y%m%dT%H%M%SZ; }

# When the newest backup in the listing on standard input was taken, or else 0. One from the future
# must not hold the schedule up.
newest_listed() {
  local id
  id=$(awk -v now="$(stamp "$now")" '
    /^[0-9]+T[0-9]+Z-[a-z]+\.json$/ && substr($0, 1, 16) <= now { id = $0 }
    END { print id }')
  if [[ -z $id ]]; then echo 0; else date -d "${id:0:8} ${id:9:2}:${id:11:2}:${id:13:2}" +%s; fi
}

own_indexes() { find snapshots -name '*.json' -printf '%f\n' | sort; }

take() {
  local id cluster file snapshots='' encrypt=(cat)
  id=$(stamp "$now")-scheduled
  [[ -z $RECIPIENT ]] || encrypt=("$PROGRAMS/age" --encrypt --recipient "$RECIPIENT")
  for cluster in $ETCD; do
    file=work/$id.$cluster.db.gz${RECIPIENT:+.age}
    "$PROGRAMS/snapshot" take "$cluster" | gzip -1 | "${encrypt[@]}" >"$file"
    printf -v snapshots '%s,"%s":{"size":%d,"sha256":"%s"}' "$snapshots" "$cluster" \
      "$(stat -c %s "$file")" "$(sha256sum <"$file" | cut -d ' ' -f 1)"
  done
  printf '%s,"id":"%s","taken":"%s","snapshots":{%s}}\n' \
    "${INDEX%\}}" "$id" "$(date -d "@$now" +%FT%TZ)" "${snapshots#,}" >work/index
  sync work/*
  rm -f "snapshots/$id".*
  mv "work/$id".* snapshots
  mv work/index "snapshots/$id.json"
}

# The newest four stay, and the first of each of the last three days, within a tenth of the disk.
thin() {
  local index file room
  own_indexes | awk -v since="$(stamp $((now - 3 * DAY)))" '
    { all[NR] = $0; stays[NR] = !seen[substr($0, 1, 8)]++ && $0 > since }
    END { for (i = 1; i <= NR - 4; i++) if (!stays[i]) print "snapshots/" all[i] }' | xargs -r rm
  for file in snapshots/*; do [[ -e ${file%%.*}.json ]] || rm "$file"; done
  room=$(($(df -k --output=size . | tail -n 1) / 10))
  for index in $(own_indexes | head -n -1); do
    (($(du -sk snapshots | cut -f 1) > room)) || break
    rm "snapshots/${index%.json}".*
  done
}

send() {
  local file
  for file in "snapshots/$1".*.db.*; do store put "$file" "${file#*/}"; done
  store put "snapshots/$1.json" "$1.json"
  echo "stored $1 in $ADDRESS"
}

# It works from the listing of before the new backup, and so can never remove that.
prune() {
  local files
  awk -v expired="$(stamp $((now - RETENTION_DAYS * DAY)))" -v daily="$(stamp $((now - 7 * DAY)))" \
    -v hourly="$(stamp $((now - 24 * HOUR)))" -f "$PROGRAMS/prune.awk" work/listing work/listing >work/doomed
  mapfile -t files <work/doomed
  ((${#files[@]} == 0)) || store delete "${files[@]}"
}

look_into_store() {
  local need needs
  read -ra needs <<<"$NEEDS"
  store list "${needs[@]}" | sort >work/listing
  for need in "${needs[@]}"; do
    grep -qxF "$need" work/listing && continue
    echo "it lacks $need, so this schedule is out of date; \`kedger update cluster --yes\` renews it" >&2
    return 1
  done
}

attempt() {
  local own stored
  echo "no backup is taken" >work/stage
  own=$(own_indexes | newest_listed)
  if [[ -n $AT_ONCE ]] && ! "$PROGRAMS/snapshot" leads main; then
    echo "no backup reaches $ADDRESS" >work/stage
    [[ -z $ADDRESS ]] || look_into_store
    return
  fi
  if [[ -n $AT_ONCE ]] || ((now >= own + INTERVAL)); then
    take
    thin
    own=$now
  fi
  if [[ -z $ADDRESS ]]; then
    echo "$own" >newest
    return
  fi
  # A time that is too far ahead was noted while the clock was wrong.
  if [[ -z $AT_ONCE && -s due && $(<due) -gt $now && $(<due) -le $((now + INTERVAL)) ]]; then return; fi
  echo "no backup reaches $ADDRESS" >work/stage
  [[ -n $AT_ONCE ]] || "$PROGRAMS/snapshot" leads main || return 0
  look_into_store
  stored=$(newest_listed <work/listing)
  ((stored == 0)) || echo "$stored" >newest
  if [[ -z $AT_ONCE ]] && ((now < stored + INTERVAL || own <= stored)); then
    echo $((stored + INTERVAL)) >due
    return
  fi
  send "$(stamp "$own")-scheduled"
  echo "$own" >newest
  echo $((own + INTERVAL)) >due
  echo "old backups are not pruned from $ADDRESS" >work/stage
  prune
}

now=$(date +%s)
[[ -s newest && $(<newest) -le $now ]] || echo "$now" >newest
rm -rf work
mkdir -p work snapshots
trap 'rm -rf work' EXIT
# As a job, because a failure would not end a function that is called as a condition.
attempt 2>work/said &
if wait $!; then
  rm -f failure
else
  echo "$(<work/stage): $(tail -n 1 work/said | cut -c 1-500)" | tee failure >&2
  exit 1
fi
