#!/bin/sh
# Refuses an image on which Kubernetes cannot run.
# shellcheck source-path=SCRIPTDIR source=common.sh
. /usr/local/lib/kedger/common

unfit() {
  fail "its image cannot run Kubernetes: $1" "$2" "use Debian 12, Ubuntu 22.04 or a later cloud image"
}

[ "$(uname -m)" = "$ARCH" ] || unfit "it is for another processor" "found $(uname -m), expected $ARCH"

kernel=$(uname -r)
[ "$(printf '4.19\n%s\n' "$kernel" | sort -V | head -n 1)" = 4.19 ] ||
  unfit "its kernel is older than 4.19" "Linux $kernel"

command -v apt-get >/dev/null ||
  unfit "it is neither Debian nor Ubuntu" "$(grep ^PRETTY_NAME= /etc/os-release)"

if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  controllers=$(cat /sys/fs/cgroup/cgroup.controllers)
else
  controllers=$(cd /sys/fs/cgroup && echo *)
fi
for controller in cpu cpuset memory pids; do
  case " $controllers " in
  *" $controller "*) ;;
  *) unfit "it lacks the $controller cgroup controller" "controllers: $controllers" ;;
  esac
done

grep -qw overlay /proc/filesystems || modprobe overlay || unfit "its kernel lacks overlay" "Linux $kernel"
[ -d /proc/sys/net/bridge ] || modprobe br_netfilter || unfit "its kernel lacks br_netfilter" "Linux $kernel"
