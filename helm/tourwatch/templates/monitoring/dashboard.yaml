{{- if .Values.monitoring.dashboard }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tourwatch.name" . }}-dashboard
  labels:
    {{- include "tourwatch.labels" (list . "dashboard") | nindent 4 }}
    grafana_dashboard: "1"
data:
  tourwatch.json: {{ .Files.Get "files/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
