#!/bin/sh
# Removes the API's filter. HAProxy's package stays.
set -eu

unit=/etc/systemd/system/kedger-api-filter.service
[ ! -e $unit ] || systemctl -q disable --now kedger-api-filter
rm -rf $unit /etc/kedger/api-filter
