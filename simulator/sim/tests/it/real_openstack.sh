#!/bin/bash
# Runs in `kedger-sim openstack`. With the official client it builds a server behind a floating IP
# and a balancer, and sees with packets that each call takes effect.
set -Eeuo pipefail
cd "$(mktemp -d)"
trap 'rm -r "$PWD"' EXIT
trap 'echo "failed at line ${BASH_LINENO[*]} $LINENO" >&2' ERR

new() { openstack "$@" -f value -c id; }
field() { openstack "${@:2}" -f value -c "$1"; }
quietly() { "$@" >/dev/null; }
get() { curl -sf -m 2 --interface "$1" "$2"; }
on() {
    ssh -F none -i key -o StrictHostKeyChecking=accept-new -o UserKnownHostsFile=known -o LogLevel=error \
        -o ConnectTimeout=2 -o BatchMode=yes "debian@$address" "$@"
}
fails() { ! "$@"; }
prints() { [[ $("${@:2}") == "$1" ]]; }
eventually() {
    local end=$((SECONDS + 90))
    until "$@"; do
        ((SECONDS < end)) || { echo "gave up on: $*" >&2 && return 1; }
        sleep 1
    done
    echo "[$SECONDS s] $*"
}
operator=198.51.100.2 stranger=198.51.100.3

ssh-keygen -q -t ed25519 -N '' -f key
cat >user-data <<'END'
#!/bin/sh
echo hello from user data
hostname >/srv/index.html
cp /srv/index.html /srv/ready
systemd-run busybox httpd -f -p 80 -h /srv
END

quietly openstack network create net
quietly openstack subnet create private --network net --subnet-range 10.1.32.0/19 --dns-nameserver 192.0.2.53
quietly openstack subnet create utility --network net --subnet-range 10.1.0.0/22
quietly openstack router create router --external-gateway int-net
openstack router add subnet router private
openstack router add subnet router utility
vip=$(new port create vip --network net --fixed-ip subnet=utility)
quietly openstack loadbalancer create --name front --vip-port-id "$vip"
quietly openstack security group create web
quietly openstack security group rule create web --protocol tcp --dst-port 22 --remote-ip $operator
quietly openstack security group rule create web --protocol tcp --dst-port 80 --remote-ip 10.1.0.0/22
port=$(new port create web --network net --fixed-ip subnet=private,ip-address=10.1.32.5 --security-group web)
quietly openstack keypair create key --public-key key.pub
first=$(new volume create first --size 1)
second=$(new volume create second --size 1)
quietly openstack server create web --flavor m1.medium --image debian-10-260520-devops \
    --boot-from-volume 2 --port "$port" --key-name key --user-data user-data --property tier=front --wait \
    --block-device "uuid=$first,source_type=volume,destination_type=volume"
address=$(field floating_ip_address floating ip create int-net --port "$port")
front=$(field floating_ip_address floating ip create int-net --port "$vip")

eventually prints web on curl -s 127.0.0.1
eventually prints "virtio-${first:0:20}" on ls /dev/disk/by-id
eventually prints "nameserver 192.0.2.53" on cat /etc/resolv.conf
eventually on curl -s -o /dev/null "$KEDGER_MIRROR"
on curl -fsS -o /dev/null "$OS_AUTH_URL"
metadata=$(on curl -fsS 169.254.169.254/openstack/latest/meta_data.json)
[[ $metadata == *"\"uuid\":\"$(field id server show web)\""* && $metadata == *'"meta":{"tier":"front"}'* ]]
[[ $metadata == *"\"availability_zone\":\"$(field OS-EXT-AZ:availability_zone server show web)\""* ]]
prints "$(cat user-data)" on curl -fsS 169.254.169.254/openstack/latest/user_data
[[ $(openstack console log show web) == *"hello from user data"* ]]
fails get $operator "$address"

eventually prints ACTIVE field provisioning_status loadbalancer show front
quietly openstack loadbalancer listener create front --name web --protocol TCP --protocol-port 8080 \
    --allowed-cidr $operator/32 --wait
quietly openstack loadbalancer pool create --name web --listener web --protocol TCP \
    --lb-algorithm ROUND_ROBIN --wait
quietly openstack loadbalancer member create web --address 10.1.32.5 --protocol-port 80 --wait
eventually prints web get $operator "$front:8080"
fails get $stranger "$front:8080"
quietly openstack loadbalancer healthmonitor create web --type HTTP --url-path /ready \
    --delay 1 --timeout 1 --max-retries 1 --wait
eventually prints ONLINE field operating_status loadbalancer member list web
on sudo rm /srv/ready
eventually prints ERROR field operating_status loadbalancer show front
fails get $operator "$front:8080"

quietly openstack server add volume web second
disk=/dev/disk/by-id/virtio-${second:0:20}
eventually on "test -b $disk && echo kept | sudo dd of=$disk conv=fsync status=none"
on sudo touch /run/old
openstack server reboot --hard web
eventually on test ! -e /run/old
# Nova refuses an action until it has finished the one before, which may be after SSH shows its effect.
eventually prints ACTIVE field status server show web
openstack server stop web
eventually fails on true
eventually prints SHUTOFF field status server show web
openstack server start web
eventually prints kept on sudo head -c 4 "$disk"
openstack server delete web
eventually fails on true
