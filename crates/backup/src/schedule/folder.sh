#!/bin/sh
# The backup store, when that is a folder.
#
#   FOLDER list
#   FOLDER put FILE NAME
#   FOLDER delete NAME...
set -eu
folder=$1 command=$2
shift 2
if [ ! -d "$folder" ]; then
  echo "this machine has not been given the folder; \`kedger update cluster --yes\` does that" >&2
  exit 1
fi

case $command in
list) ls "$folder" ;;
put)
  # Under its backup's name, what a crash leaves is pruned like any unfinished backup.
  new=$folder/$2.new
  cp "$1" "$new"
  chown --reference="$folder" "$new"
  sync "$new"
  cmp "$1" "$new" >&2
  mv "$new" "$folder/$2"
  sync "$folder"
  ;;
delete) cd "$folder" && rm -f -- "$@" ;;
*) exit 2 ;;
esac
