# shellcheck shell=sh
# As when a private interface is attached after cloud-init has written the network's configuration.
sed -i 's/"e\*"/eth0/' /etc/netplan/50-cloud-init.yaml
ln -sf /dev/null /etc/systemd/system/systemd-networkd-wait-online.service
