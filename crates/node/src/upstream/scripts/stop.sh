#!/bin/sh
# Stops what has new files. The stages after this one start it again.
# shellcheck source-path=SCRIPTDIR source=../../setup/scripts/common.sh
. /usr/local/lib/kedger/common

changes() {
  case " $ASPECTS " in *" $1 "*) ;; *) return 1 ;; esac
}

systemctl daemon-reload
# Pods run on without these. A pod that ends meanwhile is started again by the next kubelet.
# shellcheck disable=SC2086
! changes Agent || systemctl stop $AGENTS kedger-metrics
! changes Agent || forget_cpus
if changes Credential; then
  /usr/local/lib/kedger/credential use
  rm -f /var/lib/kubelet/pki/kubelet-server-*.pem
fi
! changes Runtime || systemctl stop containerd
! changes Api || systemctl stop kube-controller-manager kube-scheduler kube-apiserver
if changes Etcd; then
  # shellcheck source=/dev/null
  . /etc/kedger/etcd
  for member in $MEMBERS; do
    systemctl stop "${member%:*}"
  done
fi
