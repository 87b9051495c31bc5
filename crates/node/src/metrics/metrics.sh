#!/bin/bash
# metrics PORT...: forwards each port from the machine's private address to loopback.
address=$(cat /run/kedger/address) || exit
for port; do
  setpriv --reuid nobody --regid nogroup --clear-groups systemd-socket-activate -l "$address:$port" \
    /lib/systemd/systemd-socket-proxyd "127.0.0.1:$port" &
done
# If one ends, systemd starts all again.
[ $# = 0 ] || { wait -n; exit 1; }
