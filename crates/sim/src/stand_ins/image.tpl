{{- define "image" -}}
{{ get .Values.standIn.images (trimSuffix "+" .Capabilities.KubeVersion.Minor) | required "kedger-sim's mirror lacks this version of Kubernetes" | quote }}
{{- end }}
