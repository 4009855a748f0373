{{- if and .Values.auth.tokens (not .Values.auth.existingSecret) }}
{{- $name := include "tourwatch.tokenSecret" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "tourwatch.labels" (list . "server") | nindent 4 }}
data:
  {{- range list "write-token" "read-token" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 43 | b64enc) | quote }}
  {{- end }}
{{- end }}
