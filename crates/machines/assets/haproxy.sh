#!/bin/sh
# Runs haproxy out of the image, from its runtime folder, in a mount namespace of its own.
set -eu

mkdir root
mount --bind -o ro image/ root
mount --bind /dev root/dev
mount --bind . root/run
exec chroot root /usr/sbin/haproxy -db -f /run/haproxy.cfg
