apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: demo.test
spec:
  cloudProvider: local
  etcdClusters:
  - etcdMembers:
    - {instanceGroup: cp, name: a}
    name: main
  kubernetesVersion: 1.34.3
  networkCIDR: 10.1.0.0/16
  subnets:
  - {name: front, type: Public, zone: z1}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  labels: {kops.k8s.io/cluster: demo.test}
  name: cp
spec:
  role: Master
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  labels: {kops.k8s.io/cluster: demo.test}
  name: web
spec:
  maxSize: 3
  minSize: 3
  role: Node
  subnets: [front]
