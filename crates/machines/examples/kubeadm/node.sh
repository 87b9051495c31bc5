#!/bin/sh
# node.sh API STEP [ARGUMENT]: one step of kubeadm's way, on a machine.
set -eu
export PATH=/opt/kit/bin:/usr/sbin:/usr/bin:/sbin:/bin KUBECONFIG=/etc/kubernetes/admin.conf
API=$1 TOKEN=abcdef.0123456789abcdef KEY=$(printf %064d 1)
REPOSITORY=kedger.invalid/peer

patiently() {
  until "$@" >/dev/null 2>&1; do sleep 0.2; done
}

configure() {
  mkdir -p /etc/containerd /etc/cni/net.d /opt/cni
  ln -s /opt/kit/bin /opt/cni/bin
  cat >/etc/kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: $TOKEN}]
certificateKey: "$KEY"
skipPhases: [addon/coredns]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version -o short)
controlPlaneEndpoint: $API
imageRepository: $REPOSITORY
etcd: {local: {imageTag: $(etcd --version | sed -n 's/^etcd Version: //p')-0}}
networking: {podSubnet: 10.244.0.0/16}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}
END
  cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$(images | grep /pause:)"
restrict_oom_score_adj = true
enable_unprivileged_ports = true
cni.bin_dir = "/opt/cni/bin"
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.runc.options.SystemdCgroup = true
END
  cat >/etc/cni/net.d/10-bridge.conflist <<END
{"cniVersion": "1.0.0", "name": "bridge", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "$1"}}]}
END
  unit containerd Type=notify Delegate=yes KillMode=process ExecStart=/opt/kit/bin/containerd
  unit kubelet EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env \
    "ExecStart=/opt/kit/bin/kubelet --config=/var/lib/kubelet/config.yaml \$KUBELET_KUBEADM_ARGS \
--kubeconfig=/etc/kubernetes/kubelet.conf --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf"
}

# unit NAME LINE...
unit() {
  name=$1
  shift
  printf '%s\n' '[Service]' "Environment=PATH=$PATH" Restart=always RestartSec=10 "$@" \
    '[Install]' WantedBy=multi-user.target >"/etc/systemd/system/$name.service"
  systemctl -q enable "$name"
}

images() {
  kubeadm config images list --config /etc/kubeadm.yaml
}

# pack IMAGE PROGRAM [FILE]...: makes an image of one of the kit's programs, with what it loads.
pack() {
  image=$1 program=/opt/kit/bin/$2 work=$(mktemp -d -p /var/tmp)
  shift 2
  libraries=$(ldd "$program" /bin/sh "$@" 2>/dev/null | grep -o '/lib[^ :]* ' | sort -u)
  # shellcheck disable=SC2086
  tar -chPf "$work/layer.tar" --transform 's,^/opt/kit,usr/local,;s,^/,,' "$program" "$@" $libraries
  printf '{"architecture": "%s", "os": "linux", "config": {"Env": ["PATH=/usr/local/bin:/usr/sbin"]},
    "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' \
    "$(dpkg --print-architecture)" "$(openssl dgst -sha256 -r "$work/layer.tar" | cut -d ' ' -f 1)" >"$work/config.json"
  printf '[{"Config": "config.json", "RepoTags": ["%s"], "Layers": ["layer.tar"]}]' "$image" >"$work/manifest.json"
  tar -cC "$work" manifest.json config.json layer.tar | ctr -n k8s.io images import -
  rm -r "$work"
}

import_images() {
  for image in $(images); do
    name=${image##*/} name=${name%:*}
    case $name in
    pause | coredns)
      known=$(ctr -n k8s.io images import "/opt/kit/$name.tar" | sed -n 's/^unpacking \([^ ]*\) .*/\1/p')
      ctr -n k8s.io images tag "$known" "$image"
      ;;
    kube-proxy)
      pack "$image" "$name" /usr/sbin/conntrack /usr/sbin/iptables /usr/sbin/iptables-save /usr/sbin/iptables-restore \
        /usr/sbin/ip6tables /usr/sbin/ip6tables-save /usr/sbin/ip6tables-restore /usr/lib/*/xtables/* /etc/protocols
      ;;
    *) pack "$image" "$name" ;;
    esac
  done
}

join() {
  kubeadm join "$API" --token $TOKEN --discovery-token-unsafe-skip-ca-verification "$@"
}

are_ready() {
  [ "$(kubectl get nodes --no-headers | grep -c ' Ready ')" = "$1" ]
}

resolves() {
  timeout 0.5 busybox nslookup -type=a kubernetes.default.svc.cluster.local 10.96.0.10 | grep -q '10\.96\.0\.1$'
}

[ "$2" = prepare ] || patiently test -S /run/containerd/containerd.sock
case $2 in
prepare)
  patiently systemctl is-active cloud-init.target
  configure "$3"
  systemctl start containerd
  import_images
  ;;
init) kubeadm init --config /etc/kubeadm.yaml --upload-certs ;;
add-dns)
  # The packaged CoreDNS is too old for two lines of kubeadm's Corefile.
  kubeadm init phase addon coredns --config /etc/kubeadm.yaml --print-manifest | sed '/ disable /d' | kubectl create -f -
  ;;
join) join ;;
join-control-plane) join --control-plane --certificate-key "$KEY" ;;
await-nodes) patiently are_ready "$3" ;;
await-dns) patiently resolves ;;
*) exit 2 ;;
esac
