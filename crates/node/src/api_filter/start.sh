#!/bin/sh
# Starts the API's filter, or makes it read its files again.
set -eu
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive

# The machine's set-up may hold apt's locks, and a NAT gateway may still be booting.
give_up=$(($(date +%s) + 600))
until command -v haproxy >/dev/null; do
  said=$({ apt-get -q update && apt-get -qy -o DPkg::Lock::Timeout=60 install --no-install-recommends haproxy; } 2>&1 </dev/null) && break
  if [ "$(date +%s)" -ge $give_up ]; then
    printf 'haproxy cannot be installed: %s\n' "$(printf %s "$said" | tail -n 3)" >&2
    exit 1
  fi
  sleep 3
done

haproxy -c -q -f /etc/kedger/api-filter/haproxy.cfg
systemctl -q enable kedger-api-filter
systemctl reload-or-restart kedger-api-filter || {
  journalctl --no-pager -q -o cat -n 3 _SYSTEMD_UNIT=kedger-api-filter.service >&2
  exit 1
}
