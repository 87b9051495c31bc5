apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: demo.test
spec:
  cloudProvider: openstack
  etcdClusters:
  - {name: main, etcdMembers: [{instanceGroup: cp, name: a}]}
  sshAccess: [192.0.2.0/24]
  subnets:
  - {name: front, type: Private, zone: z1}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  labels: {kops.k8s.io/cluster: demo.test}
  name: cp
spec: {role: Master, image: debian, machineType: small}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  labels: {kops.k8s.io/cluster: demo.test}
  name: web
spec:
  image: debian
  machineType: small
  role: Node
