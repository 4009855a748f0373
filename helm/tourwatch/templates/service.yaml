apiVersion: v1
kind: Service
metadata:
  name: {{ include "tourwatch.name" . }}
  labels: {{- include "tourwatch.labels" (list . "service") | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "tourwatch.selector" (list . (include "tourwatch.front" .)) | nindent 4 }}
  ports:
    - {name: grpc, port: {{ .Values.service.grpcPort }}, targetPort: grpc}
    - {name: http, port: {{ .Values.service.httpPort }}, targetPort: http}
