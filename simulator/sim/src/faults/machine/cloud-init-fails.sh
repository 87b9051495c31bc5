# shellcheck shell=sh
# As on hardened images, whose /var is mounted noexec.
mount --no-mtab --bind /var/lib/cloud /var/lib/cloud
mount --no-mtab --options-source=disable -o remount,bind,noexec /var/lib/cloud /var/lib/cloud
