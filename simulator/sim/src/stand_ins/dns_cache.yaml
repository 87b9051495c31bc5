# A stand-in that gives each node the cache's address, and runs plain CoreDNS with the cache's Corefile.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-stand-in
data:
  Corefile: {{ tpl .Values.config.customConfig . | toJson }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-stand-in
  labels: {kedger/stand-in: "true"}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}-stand-in}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}-stand-in}
    spec:
      hostNetwork: true
      dnsPolicy: Default
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 0
      volumes:
      - name: config
        configMap: {name: {{ .Release.Name }}-stand-in}
      initContainers:
      - name: address
        image: {{ include "image" . }}
        command: [sh, -c, 'ip address show dev lo | grep -q " $0/" || ip address add "$0/32" dev lo', {{ quote .Values.config.localDns }}]
        securityContext:
          capabilities: {add: [NET_ADMIN]}
      containers:
      - name: cache
        image: {{ get .Values.standIn.dnsImages (trimSuffix "+" .Capabilities.KubeVersion.Minor) }}
        args: [-conf, /etc/coredns/Corefile]
        securityContext: {runAsUser: 0}
        volumeMounts: [{name: config, mountPath: /etc/coredns}]
        readinessProbe:
          httpGet: {path: /health, port: {{ .Values.config.healthPort }}}
          periodSeconds: 1
