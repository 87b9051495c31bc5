#!/bin/sh
# Serves $1 bytes on port 8080, and a file that fits a small packet.
set -e
head -c "$1" /dev/zero >/tmp/payload
echo small >/tmp/small
exec httpd -f -p 8080 -h /tmp
