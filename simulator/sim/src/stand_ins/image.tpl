{{- define "image" -}}
{{- /* A stand-in for k3s or rke2 may have a version that the cache lacks. */ -}}
{{- $images := .Values.standIn.images -}}
{{ get $images (trimSuffix "+" .Capabilities.KubeVersion.Minor) | default (values $images | sortAlpha | last) | required "kedger-sim's mirror has no Kubernetes" | quote }}
{{- end }}
