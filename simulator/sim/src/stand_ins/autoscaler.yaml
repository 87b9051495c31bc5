# A stand-in that is given all that the real autoscaler would be, and idles. `kedger-sim autoscale`
# reads that, and acts on it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-stand-in
  labels: {kedger/stand-in: "true"}
  annotations: {kedger/stands-for: {{ quote .Values.image.tag }}}
spec:
  strategy: {{ toJson .Values.updateStrategy }}
  selector:
    matchLabels: {app: {{ .Release.Name }}-stand-in}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}-stand-in}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      terminationGracePeriodSeconds: 0
      containers:
      - name: idle
        image: {{ include "image" . }}
        command:
        - sh
        - -c
        - test -s "$HCLOUD_CLUSTER_CONFIG_FILE" && exec sleep 2147483647
        - stand-in
        - --cloud-provider={{ .Values.cloudProvider }}
        {{- range .Values.autoscalingGroups }}
        - --nodes={{ .minSize }}:{{ .maxSize }}:{{ .instanceType }}:{{ .region }}:{{ .name }}
        {{- end }}
        env:
        {{- range $name, $value := .Values.extraEnv }}
        - {name: {{ $name }}, value: {{ quote $value }}}
        {{- end }}
        {{- range $name, $source := .Values.extraEnvSecrets }}
        - {name: {{ $name }}, valueFrom: {secretKeyRef: {{ toJson $source }}}}
        {{- end }}
        volumeMounts:
        {{- range $name, $source := .Values.extraVolumeSecrets }}
        - {name: {{ $name }}, mountPath: {{ $source.mountPath }}}
        {{- end }}
      volumes:
      {{- range $name, $source := .Values.extraVolumeSecrets }}
      - {name: {{ $name }}, secret: {secretName: {{ $source.name }}}}
      {{- end }}
