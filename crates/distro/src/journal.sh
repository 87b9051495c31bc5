#!/bin/sh
# write LENGTH   stores standard input, unless it is cut short
# read           prints what is stored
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
  sync "${FILE%/*}"
  ;;
read) [ ! -e "$FILE" ] || cat "$FILE" ;;
*) exit 2 ;;
esac
