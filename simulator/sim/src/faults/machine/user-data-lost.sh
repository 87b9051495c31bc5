# shellcheck shell=sh
# As when the metadata service fails at first boot.
: >/var/lib/cloud/seed/nocloud/user-data
