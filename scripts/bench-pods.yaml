# For scripts/bench: a pod on each of three workers, so that each drain has one to evict.
apiVersion: apps/v1
kind: Deployment
metadata: {name: idle}
spec:
  replicas: 3
  selector: {matchLabels: {app: idle}}
  template:
    metadata: {labels: {app: idle}}
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: {matchLabels: {app: idle}}
      containers:
        - name: idle
          image: IMAGE
          imagePullPolicy: Never
          command: [sh, -c, 'trap exit TERM; sleep 3600 & wait']
