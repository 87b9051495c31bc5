# shellcheck shell=sh
# Snapshots of etcd, on a control plane. CLUSTER is an etcd cluster's name, such as main.
#
#   take CLUSTER    prints a checked snapshot from this machine's member
#   leads CLUSTER   succeeds if this machine's member is the leader
#
# The distribution's own script comes first, and says where things are.
cluster=$2
own=$(client_url "etcd-$cluster")

ctl() {
  etcdctl --endpoints="$own" --cacert="$CA" --cert="$CERT" --key="$KEY" "$@"
}

# must CAUSE COMMAND...
must() {
  cause=$1
  shift
  said=$("$@" 2>&1) && return
  echo "$cause: $(printf %s "$said" | tail -n 1)" >&2
  exit 1
}

case $1 in
take)
  folder=$(mktemp -d /var/tmp/kedger-snapshot.XXXXXX)
  trap 'rm -rf "$folder"' EXIT
  trap 'exit 1' HUP INT PIPE TERM
  # A member that is cut off from the others would give old data without a word.
  must "etcd $cluster has no quorum" ctl get health
  must "etcd $cluster gave no snapshot" ctl --command-timeout=30m snapshot save "$folder/db"
  must "the snapshot of etcd $cluster is damaged" etcdutl snapshot status "$folder/db"
  cat "$folder/db"
  ;;
leads)
  status=$(ctl -w fields endpoint status 2>/dev/null)
  field() { printf '%s\n' "$status" | sed -n "s/^\"$1\" : //p"; }
  [ -n "$(field Leader)" ] && [ "$(field Leader)" = "$(field MemberID)" ]
  ;;
*) exit 2 ;;
esac </dev/null
