#!/bin/sh
# Stops the node, but not its pods. The stages after this one start it again.
# shellcheck source-path=SCRIPTDIR source=../../setup/scripts/common.sh
. /usr/local/lib/kedger/common

systemctl daemon-reload
systemctl stop kedger-metrics
if /usr/local/lib/kedger/service upgrading; then
  # The server stage stops the control plane, once the new version has its images.
  systemctl stop "$UNIT"
  systemctl reset-failed "$UNIT" 2>/dev/null || true
else
  /usr/local/lib/kedger/service halt
fi
forget_cpus
# The program copies the kubelet's configuration there at each start, and never removes the copies.
drop_ins=/var/lib/rancher/$PRODUCT/agent/etc/kubelet.conf.d
rm -rf "$drop_ins/10-cli-config.conf" "$drop_ins/20-cli-config-dir"
case " $ASPECTS " in
*" Etcd "*) "$PRODUCT" certificate rotate >&2 ;;
esac
