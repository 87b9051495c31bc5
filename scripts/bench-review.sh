#!/usr/bin/env bash
# bench-review.sh KEDGER FOLDER: the set `review` of scripts/bench, which runs inside the simulator.
set -euo pipefail
kedger=$1 results=$2/review
mkdir "$2/reviewed"
cd "$2/reviewed"

# measure LABEL WORDS...: notes the seconds, the peak memory and the requests of one command.
measure() {
  local label=$1
  shift
  /usr/bin/time -o time -f '%e %M' "$kedger" "$@" -v >output 2>log || { cat log && exit 1; }
  printf 'review: %s\t%s %s\n' "$label" "$(cat time)" "$(grep -cE ' (GET|POST|PUT|DELETE) /' log)" >>"$results"
}

# draft NAME FLAG...
draft() {
  "$kedger" create cluster "$1" --cloud hetzner --zones fsn1 --networking cni --kubernetes-version 1.34.3 \
    --control-plane-size cx23 --node-size cx23 --image debian-13 --dry-run -o yaml "${@:2}"
}

export KEDGER_STATE_STORE=$PWD/one
draft large.k8s.local --control-plane-count 3 --node-count 90 >large.yaml
"$kedger" apply -f large.yaml --phase infrastructure --yes --create-kube-config=false
sed -i 's/cx23/cx33/' large.yaml
measure 'preview, 3+90 to replace' apply -f large.yaml

# Groups without machines, since a Hetzner cluster has at most 100.
for count in 300 3000; do
  draft groups-$count.k8s.local --node-count 0 >groups.yaml
  for ((index = 0; index < count; index++)); do
    printf -- '---\n%s\n' "{apiVersion: kops.k8s.io/v1alpha2, kind: InstanceGroup,
      metadata: {name: group-$index, labels: {kops.k8s.io/cluster: groups-$count.k8s.local}},
      spec: {role: Node, minSize: 0, maxSize: 0}}"
  done >>groups.yaml
  "$kedger" create -f groups.yaml
  measure "replace -f, $count groups" replace -f groups.yaml
  measure "preview, $count groups" apply -f groups.yaml
done

# A project has 50 placement groups, so most of these builds stop before their server.
export KEDGER_STATE_STORE=$PWD/many
for ((index = 0; index < 100; index++)); do
  draft "c$index.k8s.local" --node-count 0 | "$kedger" apply -f - --phase infrastructure --yes --create-kube-config=false &
  ((index % 25 < 24)) || wait
done
measure 'status of 100 clusters' status --all -o json
[[ $(grep -c '"cents"' output) == 100 ]]
