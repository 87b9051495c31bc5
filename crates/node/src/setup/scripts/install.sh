#!/bin/sh
# Puts the files of the archive on standard input in place, each in one step, and readies the set-up
# to run the stages that the file "again" names. It is sent along and never stored.
set -eu
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
STATE=/var/lib/kedger LOGIN=/home/kedger/.ssh/authorized_keys
umask 022
next=$(mktemp -d /run/kedger-next.XXXXXX)
trap 'rm -rf "$next"' EXIT
tar -xpf - -C "$next"
[ -s "$next$STATE/again" ]
systemctl stop kedger-setup

# Clouds give a machine's keys to root or to the image's own account as well.
if [ -e "$next$LOGIN" ]; then
  grep -o 'AAAA[A-Za-z0-9+/=]*' "$LOGIN" | while read -r key; do
    ! grep -qF "$key" "$next$LOGIN" || continue
    for file in /root/.ssh/authorized_keys /home/*/.ssh/authorized_keys; do
      [ "$file" = "$LOGIN" ] || [ ! -f "$file" ] || sed -i "\\#$key#d" "$file"
    done
  done
fi

cd "$next"
find . -type f | while read -r file; do
  target=${file#.}
  ! cmp -s "$file" "$target" || [ "$(stat -c %a "$file")" != "$(stat -c %a "$target")" ] || continue
  mkdir -p "${target%/*}"
  cp -p "$file" "$target.next"
  sync "$target.next"
  mv -f "$target.next" "$target"
done

# A program that is about to be overwritten is no longer in place, should it be wanted back.
for mark in /run/kedger/placed/*; do
  grep -qF "${mark##*/}" /etc/kedger/downloads || rm -f "$mark"
done
rm -f "$STATE/complete"
