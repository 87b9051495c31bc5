#!/bin/sh
# kedger-sim's STAND-IN for rke2-killall.sh: stops rke2, and every container with it.

systemctl stop rke2-server.service rke2-agent.service 2>/dev/null

family() {
  echo "$1"
  for child in $(pgrep -P "$1"); do family "$child"; done
}
for shim in $(pgrep -f '^/var/lib/rancher/rke2/data/[^/]*/bin/containerd-shim'); do
  family "$shim" | xargs kill -9 2>/dev/null
done
rm -f /var/lib/rancher/rke2/agent/pod-manifests/*.yaml
