apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: demo.test
spec:
  cloudProvider: any
  etcdClusters:
  - {name: main, etcdMembers: [{instanceGroup: cp, name: a}]}
  kubernetesVersion: 1.34.3
  networkCIDR: 10.1.0.0/16
  networking: {calico: {}}
  subnets:
  - {name: front, type: Public, zone: z1}
---
apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  labels: {kops.k8s.io/cluster: demo.test}
  name: cp
spec: {role: ControlPlane, image: any, machineType: any}
