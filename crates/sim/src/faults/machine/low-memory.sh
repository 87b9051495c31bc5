# shellcheck shell=sh
# A container has the host's memory, so the shortage is made with a limit on each service.
mkdir -p /etc/systemd/system/service.d
printf '%s\n' '[Service]' MemoryMax=150M MemorySwapMax=0 >/etc/systemd/system/service.d/memory.conf
