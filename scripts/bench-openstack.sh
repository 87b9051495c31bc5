#!/bin/sh
# bench-openstack.sh resources|plans|kops PROGRAM CLUSTER FOLDER: the part of scripts/bench that runs inside the simulator.
set -eu
work=$1 program=$2 name=$3 folder=$4

# measure LABEL ARGUMENT...: notes the seconds, the peak memory and the requests of one command.
measure() {
  label=$1
  shift
  : >"$KEDGER_SIM_REQUESTS"
  /usr/bin/time -o "$folder/time" -f '%e %M' "$program" "$@"
  printf 'OpenStack%s\t%s %s\n' "$label" "$(cat "$folder/time")" "$(wc -l <"$KEDGER_SIM_REQUESTS")" >>"$folder/openstack"
}

administer() {
  env -i PATH="$PATH" OS_CLIENT_CONFIG_FILE="$KEDGER_SIM_CLOUDS" openstack --os-cloud admin "$@"
}

# store WORKERS [FLAG]...
store() {
  "$program" create cluster "$name" --cloud openstack --zones zone-1 --network-cidr 10.1.0.0/16 \
    --image debian-10-260520-devops --control-plane-count 3 --control-plane-size m1.medium --node-size m1.medium \
    --etcd-storage-type solidfire --topology private --bastion --networking calico --api-loadbalancer-type public \
    --os-kubelet-ignore-az --os-ext-net int-net --os-octavia --node-count "$@"
}

resources() {
  store 2
  measure ' 3+2: create' update cluster "$name" --phase infrastructure --yes
  measure ' 3+2: nothing to change' update cluster "$name" --phase infrastructure --yes
  measure ' 3+2: delete' delete cluster "$name" --yes
}

# kOps wants a password without quotes, a bucket that encrypts, and the sums of programs that paper machines never fetch.
kops() {
  home=$(mktemp -d -p "$folder") version=$("$program" version --short)
  administer user set --password plain "$OS_USERNAME"
  export OS_PASSWORD=plain OS_DOMAIN_NAME="$OS_USER_DOMAIN_NAME"
  export HOME="$home" KOPS_BASE_URL="file://$home/$version" KOPS_STATE_STORE=s3://kops \
    S3_ENDPOINT=http://127.0.0.1:9000 S3_ACCESS_KEY_ID=bench S3_SECRET_ACCESS_KEY=benchmark AWS_EC2_METADATA_DISABLED=true
  for arch in amd64 arm64; do
    for file in "linux/$arch/nodeup" images/kops-controller images/kops-channels images/dns-controller images/kube-apiserver-healthcheck; do
      [ "${file%%/*}" = linux ] || file=$file-$arch.tar.gz
      printf '%064d\n' 0 | install -D /dev/stdin "${KOPS_BASE_URL#file://}/$file.sha256"
    done
  done
  mkdir -p "$home/buckets/kops"
  MINIO_ROOT_USER=$S3_ACCESS_KEY_ID MINIO_ROOT_PASSWORD=$S3_SECRET_ACCESS_KEY MINIO_UPDATE=off MINIO_CI_CD=on \
    MINIO_KMS_SECRET_KEY=key:$(head -c 32 /dev/urandom | base64) minio server --quiet --address 127.0.0.1:9000 "$home/buckets" &
  minio=$!
  trap 'kill $minio' EXIT
  curl -fs --noproxy '*' --retry 30 --retry-all-errors --retry-delay 1 $S3_ENDPOINT/minio/health/cluster
  ssh-keygen -q -t ed25519 -N '' -f "$home/key"
  store 2 --dns none --channel none --kubernetes-version 1.34.3 --ssh-public-key "$home/key.pub"
  measure ' 3+2: create, by kOps' update cluster "$name" --yes
  measure ' 3+2: nothing to change, by kOps' update cluster "$name" --yes
  measure ' 3+2: delete, by kOps' delete cluster "$name" --yes
}

plans() {
  administer quota set --instances -1 --cores -1 --ram -1 --ports -1 --server-group-members -1 project
  for machines in 500 5000; do
    store $((machines - 4))
    measure ": plan for $machines machines" update cluster "$name" >/dev/null
    "$program" delete cluster "$name" --unregister --yes
  done
}

"$work"
