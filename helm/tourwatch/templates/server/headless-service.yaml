apiVersion: v1
kind: Service
metadata:
  name: {{ include "tourwatch.name" . }}-pods
  labels: {{- include "tourwatch.labels" (list . "server") | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "tourwatch.selector" (list . "server") | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
