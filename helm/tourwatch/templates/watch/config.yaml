{{- if .Values.watch.enabled }}
{{- $server := dict "target" (include "tourwatch.target" .) }}
{{- if .Values.auth.tokens }}
{{- $_ := set $server "token" (dict "env" "WRITE_TOKEN") }}
{{- end }}
{{- with include "tourwatch.clientTls" . }}
{{- $_ := set $server "tls" (fromYaml .) }}
{{- end }}
# A Secret, since a camera's URL often holds its password.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "tourwatch.name" . }}-watch
  labels: {{- include "tourwatch.labels" (list . "watch") | nindent 4 }}
data:
  watch.toml: {{ merge (dict "server" $server) .Values.watch.config | toToml | b64enc | quote }}
{{- end }}
