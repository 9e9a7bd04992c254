{{- if .Values.prometheusRule.enabled }}
{{- $options := .Values.prometheusRule }}
{{- $release := printf "job=%q, namespace=%q" (include "quesift.name" .) .Release.Namespace }}
{{- $groups := list }}
{{- $unknown := $options.disabled }}
{{- range $group := (.Files.Get "alerts.yaml" | fromYaml).groups }}
  {{- $rules := list }}
  {{- range $rule := $group.rules }}
    {{- $unknown = without $unknown $rule.alert }}
    {{- if not (has $rule.alert $options.disabled) }}
      {{- $_ := set $rule "expr" (replace `job=~".*quesift.*"` $release $rule.expr) }}
      {{- $_ = set $rule.labels "namespace" $.Release.Namespace }}
      {{- $_ = set $rule.annotations "runbook_url" (replace "docs/runbook.md" $options.runbookUrl $rule.annotations.runbook_url) }}
      {{- $rules = append $rules $rule }}
    {{- end }}
  {{- end }}
  {{- $groups = append $groups (dict "name" $group.name "rules" $rules) }}
{{- end }}
{{- if $unknown }}
{{- fail (printf "prometheusRule.disabled lists %s, but alerts.yaml has no such alert." (first $unknown)) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "quesift.metadata" . | nindent 2 }}
    {{- with $options.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
