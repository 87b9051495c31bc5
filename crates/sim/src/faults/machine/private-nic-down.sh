# shellcheck shell=sh
# As when the image does not configure an interface, and nothing answers it on DHCP.
for link in $(ip -brief link show type veth | sed 's/[@ ].*//'); do
    # Servers' public addresses are in this range.
    if [ -z "$(ip -4 address show dev "$link" to 203.0.113.0/24)" ]; then
        ip address flush dev "$link"
        ip link set dev "$link" down
    fi
done
