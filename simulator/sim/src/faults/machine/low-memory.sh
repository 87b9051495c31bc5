# shellcheck shell=sh
# A container has the host's memory, so the shortage is made with a limit. One on every service would
# count their page cache too, and kill programs that a small machine runs well.
mkdir -p /etc/systemd/system/kube-.service.d
printf '%s\n' '[Service]' MemoryMax=80M MemorySwapMax=0 >/etc/systemd/system/kube-.service.d/memory.conf
