#!/usr/bin/env bash
# Installs OpenStack 2025.1, RabbitMQ and MariaDB in the folder given, and nothing outside it.
set -euo pipefail
home=$1
mkdir -p "$home"
exec 9>"$home.lock"
flock 9
[[ ! -e $home/installed ]] || exit 0

# What is there comes from an installation that was cut short.
rm -rf "$home"
scratch=$home/scratch
mkdir -p "$scratch"/{lists/partial,debs} "$home/bin"

MAMBA_ROOT_PREFIX=$scratch/mamba CONDA_PKGS_DIRS=$scratch/conda \
  micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$home/conda" \
  python=3.11 rabbitmq-server=4.2 openssl uv

uv=("$home/conda/bin/uv" --quiet --no-cache)
"${uv[@]}" venv --no-project --python "$home/conda/bin/python" "$home/venv"
# The libraries are those of the weeks after the release, which it was tested with. With the
# osc-lib of those weeks, though, the client cannot show a security group or a balancer.
"${uv[@]}" pip install --python "$home/venv" --exclude-newer 2025-04-20 \
  keystone==27.0.0 nova==31.0.0 neutron==26.0.0 cinder==26.0.0 glance==30.0.0 \
  openstack-placement==13.0.0 octavia==16.0.0 \
  python-openstackclient python-octaviaclient osc-lib==3.2.0 cheroot pymysql setuptools
ln -s ../venv/bin/openstack "$home/bin/openstack"

# conda-forge has no MariaDB server, so the system's packages are unpacked, with the libraries
# that this host lacks. With lists of its own, apt needs no root.
apt=(apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch"
  -o "APT::Sandbox::User=$(id -un)")
mariadb=(mariadb-server-core mariadb-client-core)
# A source that fails may be one that has nothing to do with MariaDB.
"${apt[@]}" update || true
missing=$("${apt[@]}" --simulate --no-install-recommends install "${mariadb[@]}" |
  awk '$1 == "Inst" && $2 ~ /^lib/ { print $2 }')
cd "$scratch/debs"
xargs "${apt[@]}" download "${mariadb[@]}" <<<"$missing"
for package in *.deb; do
  dpkg-deb --extract "$package" "$home/mariadb"
done

cd "$home"
rm -rf "$scratch"
touch installed
