# shellcheck shell=sh
# Asks and tells etcd, from a control plane. It is sent along and never stored.
#
#   list NAME...            each cluster's members, as this machine's member knows them
#   call NAME...            the same, and how each of them is
#   database NAME...        the size and the alarms of this machine's members
#   compact NAME            drops the cluster's history
#   defragment NAME         shrinks the file of this machine's member
#   tell NAME WORD...       runs etcdctl against this machine's member
#
# NAME is a member's unit. An answer's lines are a topic, NAME and a value, with tabs between them.
# The distribution's own script comes first, and says where things are.

# say TOPIC NAME COMMAND...: silence is an answer too. A short line is written whole.
say() {
  topic=$1 subject=$2
  shift 2
  ! said=$("$@" 2>/dev/null) || printf '%s\t%s\t%s\n' "$topic" "$subject" "$said"
}

# ctl URL SECONDS WORD...
ctl() {
  url=$1 patience=$2
  shift 2
  etcdctl --endpoints="$url" --dial-timeout="${patience}s" --command-timeout="${patience}s" \
    --cacert="$CA" --cert="$CERT" --key="$KEY" "$@"
}

# The peers' port tells them without a quorum and on a learner, which etcdctl 3.5 cannot.
members() {
  as_peer "$1" curl -fsS --http1.1 --noproxy '*' --max-time 2 "$(peer_url "$1")/members"
}

call() {
  say own "$1" peer_url "$1"
  known=$(say members "$1" members "$1")
  own=$(client_url "$1")
  for url in $(printf %s "$known" | grep -o "https://[0-9.]*:${own##*:}"); do
    say status "$1" ctl "$url" 2 -w json endpoint status &
    # A read succeeds only with a quorum, and on a voter that has caught up.
    say read "$1" ctl "$url" 2 -w json get health &
  done
  wait
  # A member that has just started lists the members of long ago while it replays its log, and may
  # have caught up by the time of the read. That list would pass for the quorum's.
  if [ "$(say members "$1" members "$1")" = "$known" ]; then printf '%s\n' "$known"; else call "$1"; fi
}

compact() {
  own=$(client_url "$1")
  revision=$(ctl "$own" 10 -w fields endpoint status | sed -n 's/^"Revision" : //p')
  said=$(ctl "$own" 600 compact --physical "$revision" 2>&1) && return
  case $said in *"has been compacted"*) ;; *) echo "$said" >&2 && return 1 ;; esac
}

main() {
  command=$1
  shift
  case $command in
  list) for name; do say members "$name" members "$name"; done ;;
  # The pipe stays open until the last job has ended.
  call) for name; do call "$name" & done | cat ;;
  database) for name; do say database "$name" ctl "$(client_url "$name")" 2 -w json endpoint status & done | cat ;;
  compact) compact "$1" ;;
  defragment) ctl "$(client_url "$1")" 600 defrag ;;
  tell)
    own=$(client_url "$1")
    shift
    ctl "$own" 10 "$@"
    ;;
  *) exit 2 ;;
  esac
}

main "$@" </dev/null
