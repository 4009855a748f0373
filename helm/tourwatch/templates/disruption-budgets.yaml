{{- if include "tourwatch.proxied" . }}
{{- range list "server" "proxy" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "tourwatch.name" $ }}-{{ . }}
  labels: {{- include "tourwatch.labels" (list $ .) | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tourwatch.selector" (list $ .) | nindent 6 }}
{{- end }}
{{- end }}
