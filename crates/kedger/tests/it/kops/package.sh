#!/bin/sh
# Makes a package, and a folder that holds it the machine's only repository.
set -eu
mkdir -p /srv/repository /tmp/sample/DEBIAN
cd /srv/repository
printf '%s\n' 'Package: sample' 'Version: 1' 'Architecture: all' 'Maintainer: nobody' 'Description: a sample' \
  >/tmp/sample/DEBIAN/control
dpkg-deb -b /tmp/sample sample.deb
{
  cat /tmp/sample/DEBIAN/control
  printf '%s\n' 'Filename: ./sample.deb' "Size: $(wc -c <sample.deb)" "SHA256: $(sha256sum sample.deb | cut -c 1-64)"
} >Packages
rm -f /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/srv/repository ./' >/etc/apt/sources.list
