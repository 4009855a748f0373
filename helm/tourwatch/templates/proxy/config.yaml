{{- if include "tourwatch.proxied" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tourwatch.name" . }}-proxy
  labels: {{- include "tourwatch.labels" (list . "proxy") | nindent 4 }}
data:
  haproxy.cfg: | {{- tpl (.Files.Get "files/haproxy.cfg") . | nindent 4 }}
  run-proxy.sh: | {{- .Files.Get "files/run-proxy.sh" | nindent 4 }}
{{- end }}
