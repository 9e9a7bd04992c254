apiVersion: v1
kind: Service
metadata:
  {{- include "quesift.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # A replica that is waiting for Kafka is the one whose metrics matter most.
  publishNotReadyAddresses: true
  selector:
    {{- include "quesift.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .Values.metrics.port }}
      targetPort: metrics
