#!/bin/sh
# Serves $1 bytes on port 8080.
set -e
head -c "$1" /dev/zero >/tmp/payload
exec httpd -f -p 8080 -h /tmp
