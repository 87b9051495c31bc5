#!/bin/sh
# A machine's first process. The kernel is the host's, so /proc/sys is read-only.
set -eu

# This part belongs to the machine's own network namespace.
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net

pretend() {
    [ -e "/proc/sys/$1" ] || return 0
    echo "$2" >/run/setting
    mount --bind /run/setting "/proc/sys/$1"
    rm /run/setting
}
read -r boot_id </proc/sys/kernel/random/uuid
pretend kernel/random/boot_id "$boot_id"
# Host-wide settings that node agents refuse to start without.
pretend vm/overcommit_memory 1
pretend vm/panic_on_oom 0
pretend kernel/panic 10
pretend kernel/panic_on_oops 1
pretend kernel/keys/root_maxkeys 1000000
pretend kernel/keys/root_maxbytes 25000000

# Started through sudo, a machine inherits a login ID that it may not change, and so no login would work.
[ ! -e /etc/pam.d/sshd ] || sed -i '/pam_loginuid/s/required/optional/' /etc/pam.d/sshd

mount --make-rshared /
exec /sbin/init
