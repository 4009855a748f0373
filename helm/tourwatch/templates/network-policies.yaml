{{- if .Values.networkPolicy.enabled }}
{{- range list "server" (include "tourwatch.front" .) | uniq }}
{{- $isFront := eq . (include "tourwatch.front" $) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "tourwatch.name" $ }}-{{ . }}
  labels: {{- include "tourwatch.labels" (list $ .) | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "tourwatch.selector" (list $ .) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- omit (include "tourwatch.selector" (list $ .) | fromYaml) "app.kubernetes.io/component" | toYaml | nindent 14 }}
    # Behind the proxy, a server's HTTP port stays open for Prometheus.
    - ports:
        - port: http
        {{- if $isFront }}
        - port: grpc
        {{- end }}
      {{- with $.Values.networkPolicy.allowFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
