#!/bin/sh
# Stops the node, but not its pods. The stages after this one start it again.
# shellcheck source-path=SCRIPTDIR source=../../setup/scripts/common.sh
. /usr/local/lib/kedger/common

systemctl daemon-reload
/usr/local/lib/kedger/service halt
forget_cpus
case " $ASPECTS " in
*" Etcd "*) "$PRODUCT" certificate rotate >&2 ;;
esac
