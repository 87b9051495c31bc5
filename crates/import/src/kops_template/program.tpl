{{- /* Each function gets a list: the place of the call, and then its arguments. */ -}}

{{- define "kedger.fail" -}}
  {{- fail (printf "%s: %v" (first .) (last .)) -}}
{{- end -}}

{{- /* Its arguments are the expression as it was written, a value, and the keys to follow from there. */ -}}
{{- define "kedger.need" -}}
  {{- $value := index . 2 -}}
  {{- range slice . 3 -}}
    {{- $isMap := typeIs "map[string]interface {}" $value -}}
    {{- if or (kindIs "invalid" $value) (and $isMap (not (hasKey $value .))) -}}
      {{- fail (printf "%s: %s: no value has the key %q" (first $) (index $ 1) .) -}}
    {{- else if not $isMap -}}
      {{- break -}}
    {{- end -}}
    {{- $value = get $value . -}}
  {{- end -}}
{{- end -}}

{{- /* Unlike Sprig's, it leaves the first line and empty lines as they are. */ -}}
{{- define "kedger.indent" -}}
  {{- regexReplaceAll "\n([^\n])" (index . 2) (print "\n" (repeat (int (index . 1)) " ") "${1}") -}}
{{- end -}}

{{- define "kedger.env" -}}
  {{- get (include "kedger.data" . | mustFromJson).environment (index . 1) -}}
{{- end -}}

{{- define "kedger.expandenv" -}}
  {{- $pattern := `\$\{[^}]+\}|\$\w+` -}}
  {{- $variables := regexFindAll $pattern (index . 1) -1 -}}
  {{- range $index, $text := regexSplit $pattern (index . 1) -1 -}}
    {{- $text -}}
    {{- if lt $index (len $variables) -}}
      {{- index $variables $index | trimAll "${}" | list "" | include "kedger.env" -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- define "kedger.ChannelRecommendedKopsKubernetesVersion" -}}
  {{- (include "kedger.data" . | mustFromJson).version -}}
{{- end -}}

{{- define "kedger.ChannelRecommendedKubernetesUpgradeVersion" -}}
  {{- $usual := (include "kedger.data" . | mustFromJson).version -}}
  {{- $given := semver (index . 1) -}}
  {{- if and (not $given.Metadata) (semverCompare (print "~" $given) $usual) -}}
    {{- $usual -}}
  {{- else -}}
    {{- $given -}}
  {{- end -}}
{{- end -}}

{{- define "kedger.ChannelRecommendedImage" -}}
  {{- $image := get (include "kedger.data" . | mustFromJson).images (index . 1) -}}
  {{- if not $image -}}
    {{- fail (printf "%s: kedger has no default image for the cloud %q; name one in the template" (first .) (index . 1)) -}}
  {{- end -}}
  {{- $image -}}
{{- end -}}

{{- $values := omit .Values "kedger.program" -}}
{{- $name := (include "kedger.data" . | mustFromJson).clusterName -}}
{{- if and $name (not (kindIs "string" $values.clusterName)) -}}
  {{- $_ := set $values "clusterName" $name -}}
{{- end -}}
base64: {{ include "chart/templates/_0.tpl" $values | b64enc | quote }}
