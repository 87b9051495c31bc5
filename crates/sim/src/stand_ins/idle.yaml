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
      hostNetwork: {{ ($values.networking).enabled | default false }}
      nodeSelector: {{ toJson ($values.nodeSelector | default dict) }}
      {{- $tolerations := concat ($values.tolerations | default list) ($values.additionalTolerations | default list) }}
      {{- if eq .Chart.Name "hcloud-cloud-controller-manager" }}
      {{- $tolerations = append $tolerations (dict "key" "node-role.kubernetes.io/control-plane" "operator" "Exists") }}
      {{- end }}
      tolerations: {{ toJson $tolerations }}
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
