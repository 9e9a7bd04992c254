{{/* Always holds "quesift": it becomes the Prometheus job, which the alerts look for. */}}
{{- define "quesift.name" -}}
{{- if contains "quesift" .Release.Name -}}
{{ .Release.Name }}
{{- else -}}
{{ .Release.Name }}-quesift
{{- end -}}
{{- end -}}

{{- define "quesift.selector" -}}
app.kubernetes.io/name: quesift
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "quesift.labels" -}}
{{ include "quesift.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end -}}

{{/* Ends inside the labels, so that a template can add to them. */}}
{{- define "quesift.metadata" -}}
name: {{ include "quesift.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "quesift.labels" . | nindent 2 }}
{{- end -}}

{{- define "quesift.settings" -}}
{{- $settings := deepCopy .Values.settings -}}
{{- if not (dig "kafka" "bootstrap_servers" "" $settings) -}}
{{- fail "Set settings.kafka.bootstrap_servers to your brokers, as host:port." -}}
{{- end -}}
{{- if regexMatch `(?m)^ *[\w.]*password: ` (toYaml $settings) -}}
{{- fail "settings go into a ConfigMap, so they cannot hold a password. List its Secret under `secrets`, and use the setting that ends in _file." -}}
{{- end -}}
{{- if hasKey ($settings.metrics | default dict) "listen" -}}
{{- fail "The probes depend on settings.metrics.listen, so the chart sets it. Use the values metrics.host and metrics.port." -}}
{{- end -}}
{{- $listen := printf "%s:%d" .Values.metrics.host (int .Values.metrics.port) -}}
{{- merge $settings (dict "metrics" (dict "listen" $listen)) | toYaml -}}
{{- end -}}
