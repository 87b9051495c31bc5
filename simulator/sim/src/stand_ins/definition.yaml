# A stand-in for a chart of definitions. Nothing uses this kind.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: standins.sim.kedger.invalid}
spec:
  group: sim.kedger.invalid
  names: {kind: StandIn, plural: standins}
  scope: Cluster
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
