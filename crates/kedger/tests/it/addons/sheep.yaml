# An object before its definition, of a kind whose plural cannot be guessed.
apiVersion: farm.test/v1
kind: Sheep
metadata: {name: dolly}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: flock.farm.test}
spec:
  group: farm.test
  names: {kind: Sheep, plural: flock}
  scope: Namespaced
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
---
apiVersion: v1
kind: Secret
metadata: {name: word}
stringData: {word: swordfish}
---
# It is there already, so it is not kedger's to delete.
apiVersion: v1
kind: ConfigMap
metadata: {name: theirs}
data: {added: by kedger}
