#!/bin/sh
# supervise.sh NAME (only there to be seen in a process list)
# Keeps one machine powered, from its runtime folder. Each boot gets new namespaces, which take
# every mount, link and firewall rule with them when it ends.

# A host that shuts down sends everything SIGTERM, which a machine's systemd does not end on.
trap 'kill -KILL "$(cat init.pid)"; exit' TERM

# The kernel ends a PID namespace whose init asks for a reboot with SIGHUP.
rebooted=129
status=$rebooted
while [ $status = $rebooted ]; do
    unshare --net --mount --propagation slave sh boot.sh </dev/null &
    wait $!
    status=$?
    rm -f init.pid boot.pid
done
echo "powered off (status $status)"
