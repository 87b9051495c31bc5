#!/bin/sh
# Runs MinIO on the address $1 with its data in the folder $2, until standard input closes.
minio server --quiet --address "$1" "$2/data" >"$2/log" 2>&1 </dev/null &
read -r _
kill -9 "$!"
wait
rm -rf "$2"
