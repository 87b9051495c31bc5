# shellcheck shell=sh
# As when another distribution's image has been uploaded under a familiar name.
rm -f /usr/bin/apt /usr/bin/apt-get /usr/bin/dpkg /etc/os-release
printf '%s\n' 'PRETTY_NAME="Rocky Linux 9.6"' 'NAME="Rocky Linux"' ID=rocky VERSION_ID=9.6 >/etc/os-release
