{{- /* Not a claim template: those cannot be changed, so the volume could neither grow nor be replaced by PostgreSQL. */ -}}
{{- if not (or .Values.postgres.existingSecret .Values.persistence.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "tourwatch.name" . }}-state
  labels: {{- include "tourwatch.labels" (list . "server") | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.persistence.size }}}
{{- end }}
