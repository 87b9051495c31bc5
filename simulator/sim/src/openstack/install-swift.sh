#!/usr/bin/env bash
# Installs Swift 2025.1 in the first folder. It runs with the Python and the libraries of the
# OpenStack in the second, which stays as it is.
set -euo pipefail
home=$1 openstack=$2
exec 9>"$home.lock"
flock 9
[[ ! -e $home/installed ]] || exit 0

rm -rf "$home"
"$openstack/conda/bin/uv" --quiet --no-cache pip install --python "$openstack/venv" \
  --target "$home" --no-deps swift==2.35.0 pyeclib==1.8.0 xattr==1.3.1
touch "$home/installed"
