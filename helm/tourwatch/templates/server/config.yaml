{{- $config := dict "listen" "0.0.0.0:50051" "http" "0.0.0.0:8080" "probes" "0.0.0.0:8081" }}
{{- if .Values.postgres.existingSecret }}
{{- $_ := set $config "state_file" "/etc/tourwatch/postgres/url" }}
{{- else }}
{{- $_ := set $config "state" "/var/lib/tourwatch/state" }}
{{- end }}
{{- if include "tourwatch.proxied" . }}
{{- $_ := set $config "require_camera_header" true }}
{{- end }}
{{- if .Values.auth.tokens }}
{{- $_ := set $config "write_token_file" "/etc/tourwatch/tokens/write-token" }}
{{- $_ := set $config "read_token_file" "/etc/tourwatch/tokens/read-token" }}
{{- else if .Values.auth.allowUnauthenticated }}
{{- $_ := set $config "allow_unauthenticated" true }}
{{- end }}
{{- if .Values.tls.existingSecret }}
{{- $_ := set $config "tls_cert" "/etc/tourwatch/tls/tls.crt" }}
{{- $_ := set $config "tls_key" "/etc/tourwatch/tls/tls.key" }}
{{- end }}
{{- if .Values.tls.mutual }}
{{- $_ := set $config "tls_client_ca" "/etc/tourwatch/tls/ca.crt" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tourwatch.name" . }}
  labels: {{- include "tourwatch.labels" (list . "server") | nindent 4 }}
data:
  serve.toml: | {{- merge $config .Values.config | toToml | nindent 4 }}
