# A pod network for one node.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: network, namespace: kube-system}
spec:
  selector: {matchLabels: {app: network}}
  template:
    metadata: {labels: {app: network}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 0
      containers:
      - name: network
        image: IMAGE
        command: [sh, -c, 'echo "$CONFIG" >/net.d/new && mv /net.d/new /net.d/10-test.conflist && sleep 3600']
        resources: {requests: {cpu: 0.01}}
        securityContext: {privileged: false}
        env:
        - name: CONFIG
          value: >-
            {"cniVersion": "1.0.0", "name": "test", "plugins": [{"type": "bridge", "isDefaultGateway": true,
            "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "100.96.0.0/24"}}]}
        volumeMounts: [{name: config, mountPath: /net.d}]
      volumes:
      - {name: config, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}
