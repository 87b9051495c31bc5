#!/bin/sh
# publish-image.sh RECIPE FOLDER
# Builds beside FOLDER and renames, so that an image is either whole or absent.
set -eu
umask 022
rm -rf --one-file-system "$2.partial"
sh -c "$1" build-image "$2.partial" </dev/null
sync --file-system "$2.partial"
mv -T "$2.partial" "$2"
