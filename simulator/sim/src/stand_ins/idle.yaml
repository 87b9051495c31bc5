# A stand-in that is placed as the values say, needs the Secret that the real one needs, and idles.
{{- $values := .Values.controller | default .Values }}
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
      labels: {app: {{ .Release.Name }}-stand-in}
      annotations: {{ toJson ($values.podAnnotations | default dict) }}
    spec:
      nodeSelector: {{ toJson ($values.nodeSelector | default dict) }}
      tolerations: {{ toJson ($values.tolerations | default list) }}
      terminationGracePeriodSeconds: 0
      containers:
      - name: idle
        image: {{ include "image" . }}
        command: [sleep, "2147483647"]
        {{- if hasPrefix "hcloud" .Chart.Name }}
        env:
        - name: HCLOUD_TOKEN
          valueFrom:
            secretKeyRef: {name: hcloud, key: token}
        {{- end }}
