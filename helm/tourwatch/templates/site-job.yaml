{{- if or .Values.site.image .Values.site.volume }}
{{- $site := list . "site" }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "tourwatch.name" . }}-site
  labels: {{- include "tourwatch.labels" $site | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    # It is kept until the next upgrade, since its log lists the changes.
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  # Applying is idempotent, so a retry is safe if a server restarts partway.
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "tourwatch.labels" $site | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "tourwatch.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: apply
          image: {{ .Values.site.image | default (include "tourwatch.image" .) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          {{- include "tourwatch.confined" . | nindent 10 }}
          args:
            - config
            - apply
            - {{ quote .Values.site.directory }}
            - --server={{ include "tourwatch.target" . }}
            {{- if .Values.site.prune }}
            - --prune
            {{- end }}
            {{- if .Values.auth.tokens }}
            - --token-file=/etc/tourwatch/tokens/write-token
            {{- end }}
            {{- range $key, $value := include "tourwatch.clientTls" . | fromYaml }}
            - --tls-{{ $key | replace "certificate" "cert" | replace "_" "-" }}={{ $value }}
            {{- end }}
          resources: {{- toYaml .Values.site.resources | nindent 12 }}
          volumeMounts:
            {{- include "tourwatch.mounts" . | nindent 12 }}
            {{- if .Values.site.volume }}
            - {name: site, mountPath: /site, readOnly: true}
            {{- end }}
      volumes:
        {{- include "tourwatch.volumes" . | nindent 8 }}
        {{- with .Values.site.volume }}
        - name: site
          {{- toYaml . | nindent 10 }}
        {{- end }}
{{- end }}
