#!/bin/sh
# Installs the few programs that some cloud images lack, and the operator's.
# shellcheck source-path=SCRIPTDIR source=common.sh
. /usr/local/lib/kedger/common

set --
for need in curl:curl iptables:iptables ip:iproute2 mkfs.ext4:e2fsprogs openssl:openssl; do
  command -v "${need%:*}" >/dev/null || set -- "$@" "${need#*:}"
done
# Where the kernel has AppArmor on, containerd makes no container without its parser.
if grep -qs Y /sys/module/apparmor/parameters/enabled && ! systemd-detect-virt -qc; then
  command -v apparmor_parser >/dev/null || set -- "$@" apparmor
  # AppArmor 5 lets curl use only home and temporary folders. These hold downloads and certificates.
  if grep -qs '^curl (' /sys/kernel/security/apparmor/profiles; then
    rule='/{etc/kubernetes,var/lib/{kedger,kubelet,rancher}}/** r, /var/lib/kedger/** w,'
    mkdir -p /etc/apparmor.d/local
    grep -qsF "$rule" /etc/apparmor.d/local/curl || echo "$rule" >>/etc/apparmor.d/local/curl
    apparmor_parser -r /etc/apparmor.d/curl
  fi
fi
for package in $PACKAGES; do
  have=$(dpkg-query -W -f '${db:Status-Status}=${Version}' "${package%%=*}" 2>/dev/null) || true
  case $package in *=*) wanted=${package#*=} ;; *) wanted=${have#*=} ;; esac
  [ "$have" = "installed=$wanted" ] || set -- "$@" "$package"
done
[ $# -gt 0 ] || exit 0

# An image's own first-boot update may hold apt's locks for minutes.
export DEBIAN_FRONTEND=noninteractive
give_up=$(($(date +%s) + 600))
until said=$(apt-get -q update 2>&1 && apt-get -qy -o DPkg::Lock::Timeout=60 install --no-install-recommends "$@" 2>&1); do
  # With all lists at hand, a package that is not on them will not come.
  case $said in
  *"Failed to fetch"*) ;;
  *"Unable to locate package"* | *"was not found"* | *"has no installation candidate"*)
    fail "it cannot install $*" "$(printf %s "$said" | tail -n 3)" "correct packages, or add their repository"
    ;;
  esac
  said=$(printf %s "$said" | tail -n 3)
  [ "$(date +%s)" -lt $give_up ] || fail "it cannot install $*" "$said" "use an image that has them"
  report running "trying again to install $*" "$said"
  sleep 5
done
