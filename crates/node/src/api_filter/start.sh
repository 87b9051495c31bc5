#!/bin/sh
# Starts the API's filter, or makes it read its files again. It follows ../install.sh.

need haproxy haproxy
haproxy -c -q -f /etc/kedger/api-filter/haproxy.cfg
systemctl -q enable kedger-api-filter
systemctl reload-or-restart kedger-api-filter || {
  journalctl --no-pager -q -o cat -n 3 _SYSTEMD_UNIT=kedger-api-filter.service >&2
  exit 1
}
