#!/bin/sh
# write LENGTH SERIAL   stores standard input, unless it is cut short
# read                  prints what is stored
# serial                prints its serial
set -eu
FILE=/var/lib/kedger/journal

case $1 in
write)
  mkdir -p "${FILE%/*}"
  new=$(mktemp "$FILE.XXXXXX")
  trap 'rm -f "$new"' EXIT
  cat >"$new"
  [ "$(wc -c <"$new")" -eq "$2" ]
  sync "$new"
  mv "$new" "$FILE"
  echo "$3" >"$FILE.serial"
  sync "${FILE%/*}"
  ;;
read) [ ! -e "$FILE" ] || cat "$FILE" ;;
serial) [ ! -e "$FILE.serial" ] || cat "$FILE.serial" ;;
*) exit 2 ;;
esac
