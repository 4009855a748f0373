{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "tourwatch.name" . }}
  labels: {{- merge (dict) .Values.monitoring.labels (include "tourwatch.labels" (list . "server") | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "tourwatch.selector" (list . "server") | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.monitoring.interval }}
      relabelings:
        - {targetLabel: job, replacement: {{ .Release.Namespace }}/{{ include "tourwatch.name" . }}}
      {{- if .Values.auth.tokens }}
      authorization:
        credentials: {name: {{ include "tourwatch.tokenSecret" . | quote }}, key: read-token}
      {{- end }}
      {{- with .Values.tls.existingSecret }}
      scheme: https
      tlsConfig:
        serverName: {{ include "tourwatch.serverName" $ | quote }}
        ca: {secret: {name: {{ quote . }}, key: ca.crt}}
        {{- if $.Values.tls.mutual }}
        cert: {secret: {name: {{ quote . }}, key: tls.crt}}
        keySecret: {name: {{ quote . }}, key: tls.key}
        {{- end }}
      {{- end }}
{{- end }}
