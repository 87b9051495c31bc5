#!/bin/sh
# Imports an OCI or Docker archive, compressed with gzip or not, from standard input, and prints the
# name of each image. It is sent along and never stored.
set -eu
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
# shellcheck source=/dev/null
. /etc/kedger/settings

case $PRODUCT in
k3s) set -- k3s ctr ;;
*) set -- "/var/lib/rancher/$PRODUCT/bin/ctr" ;;
esac
set -- "$@" --address /run/k3s/containerd/containerd.sock --namespace k8s.io images import
# The transfer service of containerd 2 reports in a form meant for terminals.
! "$@" --help </dev/null | grep -q -- --local || set -- "$@" --local
said=$(gzip -dcf | "$@" -)
printf '%s\n' "$said" | sed -n 's/^unpacking \([^ ]*\) .*/\1/p'
