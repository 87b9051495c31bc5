#!/bin/sh
# build-image.sh FOLDER
# Builds a bare Debian 13 root file system, as near to a stock cloud image as a container allows.
# Images are named by the digest of this file, so any edit makes every host build anew.
set -eu

packages=systemd,systemd-sysv,dbus,openssh-server,cloud-init,sudo,curl,ca-certificates
packages=$packages,iptables,conntrack,iproute2,procps,e2fsprogs,kmod,libseccomp2,util-linux,mount
# For balancers and file servers, so that the host needs neither.
packages=$packages,haproxy,busybox-static

# The hooks expand "$1", the new root, themselves.
# shellcheck disable=SC2016
exec mmdebstrap --mode=root --variant=apt --format=directory --include="$packages" \
    --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --customize-hook='chroot "$1" systemctl --root=/ disable haproxy.service' \
    --customize-hook='chroot "$1" sh -c "python3 -m compileall -q /usr/lib/python3*"' \
    --customize-hook='rm -f "$1"/etc/ssh/ssh_host_* "$1"/etc/hostname "$1"/etc/resolv.conf' \
    trixie "$1"
