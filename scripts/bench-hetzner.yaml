# A cluster with as many kinds of Hetzner's resources as it can have: bastions with kept addresses,
# an allow-list behind the load balancer, firewall rules and data volumes.
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata: {name: bench.k8s.local}
spec:
  cloudProvider: hetzner
  cloudConfig: {hetzner: {loadBalancerType: lb21}}
  kubernetesVersion: 1.34.3
  networking: {cni: {}}
  api: {loadBalancer: {type: Public}}
  kubernetesApiAccess: [198.51.100.0/24]
  sshAccess: [0.0.0.0/0]
  firewallRules:
  - {name: ping, protocol: icmp, cidrs: [198.51.100.0/24]}
  subnets:
  - {name: fsn1, zone: fsn1, type: Private}
  etcdClusters:
  - name: main
    etcdMembers:
    - {name: etcd-1, instanceGroup: control-plane-1}
    - {name: etcd-2, instanceGroup: control-plane-2}
    - {name: etcd-3, instanceGroup: control-plane-3}
  - name: events
    etcdMembers:
    - {name: etcd-1, instanceGroup: control-plane-1}
    - {name: etcd-2, instanceGroup: control-plane-2}
    - {name: etcd-3, instanceGroup: control-plane-3}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: control-plane-1, labels: {kops.k8s.io/cluster: bench.k8s.local}}
spec: {role: Master, machineType: cx23, minSize: 1, maxSize: 1, subnets: [fsn1]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: control-plane-2, labels: {kops.k8s.io/cluster: bench.k8s.local}}
spec: {role: Master, machineType: cx23, minSize: 1, maxSize: 1, subnets: [fsn1]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: control-plane-3, labels: {kops.k8s.io/cluster: bench.k8s.local}}
spec: {role: Master, machineType: cx23, minSize: 1, maxSize: 1, subnets: [fsn1]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: bastions, labels: {kops.k8s.io/cluster: bench.k8s.local}}
spec:
  role: Bastion
  machineType: cx23
  minSize: 2
  maxSize: 2
  subnets: [fsn1]
  firewallRules:
  - {name: wireguard, protocol: udp, ports: "51820", cidrs: [0.0.0.0/0]}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata: {name: nodes, labels: {kops.k8s.io/cluster: bench.k8s.local}}
spec:
  role: Node
  machineType: cx23
  minSize: 3
  maxSize: 3
  subnets: [fsn1]
  volumes:
  - {device: /dev/xvdd, size: 100}
  volumeMounts:
  - {device: /dev/xvdd, filesystem: ext4, path: /var/lib/longhorn}
