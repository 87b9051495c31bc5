#!/usr/bin/env bash
# Uses each service as the user, and fails at the first thing that is not as promised.
set -euo pipefail
trap 'echo "failed at line $LINENO" >&2' ERR

value() {
  openstack "$@" --format value
}

# call METHOD PATH [BODY]: prints the reply.
call() {
  curl --silent --show-error --cacert "$OS_CACERT" --header "X-Auth-Token: $token" \
    --request "$1" ${3:+--json "$3"} "$gate/$2"
}

# Prints the ID in the reply that makes a resource.
id_of() {
  python3 -c 'import json, sys; print(*(it["id"] for it in json.load(sys.stdin).values()))'
}

# until_has PATH TEXT
until_has() {
  local deadline=$((SECONDS + 200))
  until [[ $(call GET "$1") == *"$2"* ]]; do
    ((SECONDS < deadline))
    sleep 0.5
  done
}

gate=${OS_AUTH_URL%/identity/v3}
token=$(value token issue --column id)

# Pages of two, whose links lead back through the gate.
[[ $(value flavor list --column Name | sort | xargs) == "m1.diskless m1.medium m1.tiny" ]]
[[ $(call GET compute/v2.1/flavors) == *"$gate/compute/v2.1/flavors?marker="* ]]
for api in identity compute network volume image load-balancer placement; do
  [[ $(call GET "$api/") != *http://* ]]
done
grep -q '^GET /compute/v2.1/flavors 200$' "$KEDGER_SIM_REQUESTS"

network=$(call POST network/v2.0/networks '{"network": {"name": "mine"}}' | id_of)
subnet=$(value subnet create mine --network mine --subnet-range 10.1.0.0/24 --column id)
call POST network/v2.0/routers '{"router": {"tags": ["refused"]}}' >/dev/null

# balancer ALGORITHM
balancer() {
  call POST load-balancer/v2/lbaas/loadbalancers '{"loadbalancer": {
    "name": "mine", "provider": "ovn", "vip_subnet_id": "'"$subnet"'",
    "listeners": [{"protocol": "TCP", "protocol_port": 443,
      "default_pool": {"name": "api", "protocol": "TCP", "lb_algorithm": "'"$1"'"}}]}}'
}
[[ $(balancer ROUND_ROBIN) == *"does not support ROUND_ROBIN algorithm"* ]]
balancer=$(balancer SOURCE_IP_PORT | id_of)

volume=$(value volume create mine --size 20 --type solidfire --column id)
openstack server create mine --wait --flavor m1.medium --image debian-10-260520-devops \
  --availability-zone zone-2 --network "$network" --boot-from-volume 10 >/dev/null
openstack server add volume mine "$volume" >/dev/null
until_has "volume/v3/volumes/$volume" '"status": "in-use"'
until_has "load-balancer/v2/lbaas/loadbalancers/$balancer" '"provisioning_status": "ACTIVE"'
[[ $(value loadbalancer list --column name) == mine ]]

hosts=$(env -i "PATH=$PATH" "OS_CLIENT_CONFIG_FILE=$KEDGER_SIM_CLOUDS" \
  openstack --os-cloud admin hypervisor list --format value | wc -l)
((hosts == 4))

echo '{"token_lifetime": 2}' >"$KEDGER_SIM_SETTINGS"
[[ $(call GET compute/v2.1/flavors) != *marker=* ]]
token=$(value token issue --column id)
until_has network/v2.0/networks '"code": 401'
