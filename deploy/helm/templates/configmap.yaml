apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "quesift.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "quesift.settings" . | nindent 4 }}
