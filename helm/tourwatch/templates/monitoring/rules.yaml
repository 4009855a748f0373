{{- if .Values.monitoring.rules }}
{{- $job := printf "job=\"%s/%s\"" .Release.Namespace (include "tourwatch.name" .) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "tourwatch.name" . }}
  labels: {{- merge (dict) .Values.monitoring.labels (include "tourwatch.labels" (list . "server") | fromYaml) | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "job=\"tourwatch\"" $job | nindent 2 }}
{{- end }}
