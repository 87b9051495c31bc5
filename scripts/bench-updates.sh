#!/bin/sh
# bench-updates.sh KEDGER CLUSTER FOLDER: the part of scripts/bench that runs inside the simulator.
set -eu
/usr/bin/time -o "$3/first" -f '%e %M' "$1" update cluster "$2" --phase infrastructure --yes
/usr/bin/time -o "$3/second" -f '%e %M' "$1" update cluster "$2" --phase infrastructure --yes -v 2>"$3/second.log"
