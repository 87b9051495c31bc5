apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  creationTimestamp: "2027-01-02T16:48:18Z"
  labels:
    kops.k8s.io/cluster: old.k8s.local
  name: control-plane-fsn1
spec:
  image: ubuntu-24.04
  machineType: cx23
  maxSize: 1
  minSize: 1
  nodeLabels:
    kops.k8s.io/instancegroup: control-plane-fsn1
  role: Master
  subnets:
  - fsn1
