# A stand-in for Cinder CSI that is placed as the values say, needs the login that the real one needs, and idles.
{{- $placing := .Values.csi.plugin.controllerPlugin }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-stand-in
  labels: {kedger/stand-in: "true"}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}-stand-in}
  template:
    metadata:
      labels: {{ toJson (merge (dict "app" (print .Release.Name "-stand-in")) (.Values.extraLabels | default dict)) }}
    spec:
      nodeSelector: {{ toJson ($placing.nodeSelector | default dict) }}
      tolerations: {{ toJson ($placing.tolerations | default list) }}
      terminationGracePeriodSeconds: 0
      containers:
      - name: idle
        image: {{ include "image" . }}
        command: [sh, -c, "grep -q auth-url /etc/config/cloud.conf && exec sleep 2147483647"]
        volumeMounts:
        - {name: cloud-config, mountPath: /etc/config, readOnly: true}
      volumes:
      {{- if .Values.secret.enabled }}
      - name: cloud-config
        secret:
          secretName: {{ .Values.secret.name }}
      {{- end }}
      {{- range .Values.csi.plugin.volumes }}
      - {{ toJson . }}
      {{- end }}
