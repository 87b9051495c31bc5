#!/bin/sh
# install.sh NAME VERSION MIRROR
# Installs k3s or rke2, a unit for it, etcdctl, and the images of the mirror's release.
set -eu

curl -fsS "$3/kedger-index.json" | python3 -c '
import json, sys
release = next(it for it in json.load(sys.stdin)["releases"] if "v" + it["kubernetes"] == sys.argv[1])
for name, file in release["files"].items():
    print(name, file["path"].replace("+", "%2B"))
for name, image in release["images"].items():
    print(name, image["archive"]["path"], image["reference"])
' "$2" | while read -r name path reference; do
  images=/var/lib/rancher/$1/agent/images
  case $name in
  k3s) curl -fsS "$3/$path" | install /dev/stdin /usr/local/bin/k3s ;;
  rke2) curl -fsS "$3/$path" | tar -xzC /usr/local ;;
  rke2-images) curl -fsS --create-dirs -o "$images/rke2.tar.zst" "$3/$path" ;;
  etcd)
    curl -fsS -o /tmp/etcd "$3/$path"
    tar -xf /tmp/etcd -C /usr/local/bin --strip-components=1 --wildcards '*/etcdctl'
    ;;
  pause | probe)
    curl -fsS --create-dirs -o "$images/$name.tar" "$3/$path"
    echo "$reference" >"/root/$name"
    ;;
  esac
done

mkdir -p "/etc/rancher/$1/config.yaml.d"
echo "pause-image: $(cat /root/pause)" >"/etc/rancher/$1/config.yaml.d/pause.yaml"
cat >/etc/systemd/system/node.service <<UNIT
[Service]
Type=notify
EnvironmentFile=/etc/default/node
ExecStart=/usr/local/bin/$1 \$COMMAND
KillMode=process
Delegate=yes
TasksMax=infinity
TimeoutStartSec=0
Restart=always
RestartSec=3
UNIT
systemctl daemon-reload
