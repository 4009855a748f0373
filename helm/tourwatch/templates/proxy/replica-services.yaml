{{- /* An address for each replica that outlives its pod. A pod's own name stays stale in DNS caches for up to 30 s. */ -}}
{{- if include "tourwatch.proxied" . }}
{{- range until (int .Values.replicas) }}
{{- $pod := printf "%s-%d" (include "tourwatch.name" $) . }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $pod }}
  labels: {{- include "tourwatch.labels" (list $ "replica") | nindent 4 }}
spec:
  # The proxy checks readiness itself, and sooner.
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: {{ $pod }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: http, port: 8080, targetPort: http}
    - {name: probes, port: 8081, targetPort: probes}
{{- end }}
{{- end }}
