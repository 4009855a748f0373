apiVersion: v1
kind: Pod
metadata:
  name: {{ include "tourwatch.name" . }}-test
  labels: {{- include "tourwatch.labels" (list . "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "tourwatch.pod" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: check
      {{- include "tourwatch.container" . | nindent 6 }}
      command:
        - python
        - -c
        - | {{- .Files.Get "files/check.py" | nindent 10 }}
      env:
        - {name: TARGET, value: {{ include "tourwatch.target" . | quote }}}
        - {name: TLS, value: {{ include "tourwatch.clientTls" . | fromYaml | toJson | quote }}}
        {{- if .Values.auth.tokens }}
        - {name: TOKEN_FILE, value: /etc/tourwatch/tokens/write-token}
        {{- end }}
      resources:
        requests: {cpu: 50m, memory: 256Mi}
        limits: {memory: 512Mi}
      volumeMounts: {{- include "tourwatch.mounts" . | nindent 8 }}
  volumes: {{- include "tourwatch.volumes" . | nindent 4 }}
