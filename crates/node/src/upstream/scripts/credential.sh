#!/bin/sh
# credential use       makes the join certificate the kubelet's own
# credential expired   succeeds if the kubelet's certificate is of no more use
# credential replace   takes a new join certificate from standard input
# credential await     waits until the kubelet has traded the join certificate for a lasting one
# shellcheck source-path=SCRIPTDIR source=../../setup/scripts/common.sh
. /usr/local/lib/kedger/common

cd /var/lib/kubelet/pki
CURRENT=kubelet-client-current.pem
JOIN=kubelet-client-join.pem

case $1 in
use) ln -sf $JOIN $CURRENT ;;
expired) ! openssl x509 -checkend 0 -noout -in $CURRENT ;;
replace)
  (umask 077 && cat >$JOIN.next)
  mv $JOIN.next $JOIN
  ln -sf $JOIN $CURRENT
  # shellcheck disable=SC2086
  systemctl restart --no-block $AGENTS
  ;;
await) while [ "$(readlink $CURRENT)" = $JOIN ]; do sleep 0.2; done ;;
*) exit 2 ;;
esac
