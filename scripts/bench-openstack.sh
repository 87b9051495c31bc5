#!/bin/sh
# bench-openstack.sh KEDGER CLUSTER FOLDER: the part of scripts/bench that runs inside the simulator.
set -eu
kedger=$1 name=$2 folder=$3

# measure LABEL ARGUMENT...: notes the seconds, the peak memory and the requests of one command.
measure() {
  label=$1
  shift
  : >"$KEDGER_SIM_REQUESTS"
  /usr/bin/time -o "$folder/time" -f '%e %M' "$kedger" "$@"
  printf 'OpenStack 3+2: %s\t%s %s\n' "$label" "$(cat "$folder/time")" "$(wc -l <"$KEDGER_SIM_REQUESTS")" >>"$folder/openstack"
}

"$kedger" create cluster "$name" --cloud openstack --zones zone-1 --network-cidr 10.1.0.0/16 \
  --image debian-10-260520-devops --control-plane-count 3 --node-count 2 --control-plane-size m1.medium --node-size m1.medium \
  --etcd-storage-type solidfire --topology private --bastion --networking calico --api-loadbalancer-type public \
  --os-kubelet-ignore-az --os-ext-net int-net --os-octavia
measure create update cluster "$name" --phase infrastructure --yes
measure 'nothing to change' update cluster "$name" --phase infrastructure --yes
measure delete delete cluster "$name" --yes
