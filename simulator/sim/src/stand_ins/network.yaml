# A stand-in for a pod network, which reads its settings where the real chart does.
{{- $name := printf "%s-stand-in" .Release.Name }}
{{- $settings := dict }}
{{- if eq .Chart.Name "tigera-operator" }}
{{- with .Values.installation.calicoNetwork }}
{{- $settings = dict "port" 4789 "plugins" true "mtu" .mtu "pods" (first .ipPools).cidr }}
{{- end }}
{{- else if eq .Chart.Name "flannel" }}
{{- $settings = dict "port" 8472 "underlay" .Values.flannel.mtu "pods" .Values.podCidr "health" (dig "healthz" "port" 8081 .Values.flannel) }}
{{- else }}
{{- $settings = dict "port" 8472 "plugins" true "underlay" .Values.MTU "services" .Values.kubeProxyReplacement }}
{{- $chained := eq (dig "chainingMode" "" (.Values.cni | default dict)) "portmap" }}
{{- $_ := set $settings "hostPorts" (or $chained .Values.kubeProxyReplacement) }}
{{- end }}
{{- if eq .Chart.Name "tigera-operator" }}
# It takes any settings, and nothing reads them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: felixconfigurations.crd.projectcalico.org}
spec:
  group: crd.projectcalico.org
  names: {kind: FelixConfiguration, plural: felixconfigurations}
  scope: Cluster
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}}
rules:
- {apiGroups: [""], resources: [nodes, services], verbs: [list]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  labels: {kedger/stand-in: "true"}
spec:
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels: {app: {{ $name }}}
    spec:
      serviceAccountName: {{ $name }}
      hostNetwork: true
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 0
      containers:
      - name: network
        image: {{ include "image" . }}
        # The image has only BusyBox. The machine has iproute2, iptables, and Python for cloud-init.
        command: [sh, -c]
        args:
        - >-
          cd /var/run/secrets/kubernetes.io/serviceaccount &&
          TOKEN=`cat token` AUTHORITY=`cat ca.crt` exec busybox chroot /host /usr/bin/python3 -uc "$PROGRAM"
        {{- with $settings.health }}
        ports: [{name: healthz, containerPort: {{ int . }}}]
        {{- end }}
        securityContext: {privileged: true}
        env:
        - {name: PATH, value: "/usr/sbin:/usr/bin:/sbin:/bin"}
        - {name: PROGRAM, value: {{ .Files.Get "network.py" | toJson }}}
        - {name: SETTINGS, value: {{ toJson $settings | quote }}}
        - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        {{- if .Values.k8sServiceHost }}
        - {name: KUBERNETES_SERVICE_HOST, value: {{ .Values.k8sServiceHost | quote }}}
        - {name: KUBERNETES_SERVICE_PORT, value: {{ .Values.k8sServicePort | quote }}}
        {{- end }}
        volumeMounts: [{name: host, mountPath: /host}]
      volumes: [{name: host, hostPath: {path: /}}]
