# A stand-in for a cloud controller, which is placed and configured as the real chart would.
{{- $name := printf "%s-stand-in" .Release.Name }}
{{- $hetzner := hasPrefix "hcloud" .Chart.Name }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}}
rules:
- {apiGroups: [""], resources: [nodes, nodes/status], verbs: [list, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {kedger/stand-in: "true"}
spec:
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels: {app: {{ $name }}}
      {{- if $hetzner }}
      annotations: {{ toJson .Values.podAnnotations }}
      {{- else }}
      annotations:
        checksum/config: {{ toJson .Values.cloudConfig | sha256sum | quote }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      hostNetwork: {{ or (not $hetzner) .Values.networking.enabled }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      {{- if $hetzner }}
      tolerations:
      - {key: node.cloudprovider.kubernetes.io/uninitialized, value: "true", effect: NoSchedule}
      - {key: CriticalAddonsOnly, operator: Exists}
      - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      - {key: node.kubernetes.io/not-ready, effect: NoExecute}
      {{- range .Values.additionalTolerations }}
      - {{ toJson . }}
      {{- end }}
      {{- else }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- end }}
      terminationGracePeriodSeconds: 0
      containers:
      - name: controller
        image: {{ include "image" . }}
        # The image has only BusyBox. The machine has Python for cloud-init.
        command: [sh, -c]
        args:
        - >-
          {{- if not $hetzner }}
          export CLOUD_CONF="`cat /etc/config/cloud.conf`" CLOUD_CA="`cat /etc/config/ca.crt 2>/dev/null`";
          {{- end }}
          cd /var/run/secrets/kubernetes.io/serviceaccount &&
          TOKEN=`cat token` AUTHORITY=`cat ca.crt` exec busybox chroot /host /usr/bin/python3 -uc "$PROGRAM"
        env:
        - {name: PROGRAM, value: {{ .Files.Get "controller.py" | toJson }}}
        {{- if $hetzner }}
        - {name: HCLOUD_TOKEN, valueFrom: {secretKeyRef: {name: hcloud, key: token}}}
        - {name: HCLOUD_NETWORK, valueFrom: {secretKeyRef: {name: hcloud, key: network}}}
        {{- range $variable, $source := .Values.env }}
        - {{ toJson (merge (dict "name" $variable) $source) }}
        {{- end }}
        {{- end }}
        volumeMounts:
        - {name: host, mountPath: /host, readOnly: true}
        {{- if not $hetzner }}
        - {name: cloud-config, mountPath: /etc/config, readOnly: true}
        {{- end }}
      volumes:
      - {name: host, hostPath: {path: /}}
      {{- if not $hetzner }}
      - {name: cloud-config, secret: {secretName: {{ .Values.secret.name }}}}
      {{- end }}
