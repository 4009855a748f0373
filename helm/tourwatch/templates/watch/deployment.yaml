{{- if .Values.watch.enabled }}
{{- $name := print (include "tourwatch.name" .) "-watch" }}
{{- $watch := list . "watch" }}
{{- $fingerprint := "cat /etc/tourwatch/tokens/write-token /etc/tourwatch/tls/* 2>/dev/null | cksum" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "tourwatch.labels" $watch | nindent 4 }}
spec:
  # Two at once would send every frame and every event twice.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "tourwatch.selector" $watch | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tourwatch.labels" $watch | nindent 8 }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/watch/config.yaml") . | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "tourwatch.pod" . | nindent 6 }}
      containers:
        - name: watch
          {{- include "tourwatch.container" . | nindent 10 }}
          command:
            - sh
            - -ec
            - |
              {{ $fingerprint }} > /tmp/credentials
              {{- if .Values.auth.tokens }}
              # The file holds several tokens while one is being renewed.
              export WRITE_TOKEN="$(awk 'NF { print $1; exit }' /etc/tourwatch/tokens/write-token)"
              {{- end }}
              exec image-entrypoint tourwatch watch /etc/tourwatch/config/watch.toml
          # It reads its token and certificate once, and keeps no state, so a renewal restarts it.
          livenessProbe:
            exec:
              command:
                - sh
                - -c
                - test "$({{ $fingerprint }})" = "$(cat /tmp/credentials)" || ! echo "its credentials were renewed"
            timeoutSeconds: 5
            failureThreshold: 2
          {{- with .Values.watch.secrets }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          resources: {{- toYaml .Values.watch.resources | nindent 12 }}
          volumeMounts:
            {{- include "tourwatch.mounts" . | nindent 12 }}
            - {name: config, mountPath: /etc/tourwatch/config, readOnly: true}
            {{- with .Values.watch.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        {{- include "tourwatch.volumes" . | nindent 8 }}
        - {name: config, secret: {secretName: {{ $name }}}}
        {{- with .Values.watch.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
