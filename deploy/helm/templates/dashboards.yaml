{{- if .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "quesift.name" . }}-dashboards
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "quesift.labels" . | fromYaml) .Values.dashboards.labels | toYaml | nindent 4 }}
data:
  {{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
  {{- /* The sidecar writes all dashboards into one folder, so their names must be distinct. */}}
  quesift-{{ base $path }}: {{ $.Files.Get $path | quote }}
  {{- end }}
{{- end }}
