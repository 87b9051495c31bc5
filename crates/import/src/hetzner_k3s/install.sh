# shellcheck shell=sh
# A first-boot update may hold apt's locks.
for _ in $(seq 60); do
  apt-get update && break
  sleep 5
done
DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -y -- "$@"
