#!/bin/bash
# Stands in for micromamba or mmdebstrap, whichever name it is called by. Beside that name it logs
# its calls, and obeys the files "hang" and "dynamic".
set -eu
here=$(dirname "$0")
tool=$(basename "$0")
echo "$tool $*" >>"$here/calls"

if [ -e "$here/hang" ]; then
  # The FIFO stays open for as long as the child lives.
  sleep 600 >"$here/hang" &
  wait
fi

# An ELF file as far as the loader check reads it: one segment, of type PT_LOAD or PT_INTERP.
programs() {
  local folder=$1 segment='\001'
  shift
  [ ! -e "$here/dynamic" ] || segment='\003'
  mkdir -p "$folder"
  for name; do
    printf '\177ELF%28s@_______%14s8_\001_%6s%b___' '' '' '' "$segment" |
      tr '_ ' '\000\000' >"$folder/$name"
    printf '%70000s' "$name" >>"$folder/$name"
  done
}

if [ "$tool" = mmdebstrap ]; then
  root=${!#}
  programs "$root/usr/bin" etcd etcdctl etcdutl containerd containerd-shim-runc-v2 ctr busybox catatonit age
  programs "$root/usr/sbin" runc
  mkdir -p "$root/var/cache/apt/archives"
  cd "$root/var/cache/apt/archives"
  touch {etcd-{server,client}_3.5.16-4,containerd_1.7.24~ds1-6+deb13u1,runc_1.1.15+ds1-2}_amd64.deb
  touch {busybox-static_1%3a1.37.0-6+b3,catatonit_0.2.1-2,age_1.2.1-1+b5}_amd64.deb
elif [ "$1" = search ]; then
  echo '{"result": {"pkgs": [{"version": "1.34.3"}, {"version": "1.20.1"}, {"version": "1.33.4"}]}}'
else
  version=1.34.3
  [[ $* =~ ==([0-9.]+) ]] && version=${BASH_REMATCH[1]}
  [[ $version =~ ^(1.34.3|1.33.4)$ || $* == *kubernetes-helm==* ]] || exit 1
  while [ "$1" != --prefix ]; do shift; done
  programs "$2/bin" kubelet kubectl kube-{proxy,apiserver,controller-manager,scheduler} coredns helm
  programs "$2/lib/cni" bridge host-local loopback portmap
  mkdir "$2/conda-meta"
  cd "$2/conda-meta"
  touch {kubernetes-{node,client,server,helm}-"$version",coredns-1.8.4,cni-plugins-1.3.0}-h0_0.json
fi
