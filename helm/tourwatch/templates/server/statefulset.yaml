{{- $name := include "tourwatch.name" . }}
{{- $server := list . "server" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "tourwatch.labels" $server | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-pods
  podManagementPolicy: Parallel
  {{- if include "tourwatch.proxied" . }}
  # Lets the proxy mark a restarted pod as up before the next one is stopped.
  minReadySeconds: 5
  {{- end }}
  selector:
    matchLabels: {{- include "tourwatch.selector" $server | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tourwatch.labels" $server | nindent 8 }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/server/config.yaml") . | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "tourwatch.pod" . | nindent 6 }}
      {{- include "tourwatch.spread" $server | nindent 6 }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      containers:
        - name: server
          {{- include "tourwatch.container" . | nindent 10 }}
          args: [serve]
          env:
            # As a variable, `tourwatch state` finds it too.
            - {name: TOURWATCH_CONFIG, value: /etc/tourwatch/config/serve.toml}
          {{- include "tourwatch.ports" . | nindent 10 }}
          {{- include "tourwatch.probes" . | nindent 10 }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            {{- include "tourwatch.mounts" . | nindent 12 }}
            - {name: config, mountPath: /etc/tourwatch/config, readOnly: true}
            - {name: state, mountPath: {{ if .Values.postgres.existingSecret }}/etc/tourwatch/postgres{{ else }}/var/lib/tourwatch{{ end }}}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        {{- include "tourwatch.volumes" . | nindent 8 }}
        - {name: config, configMap: {name: {{ $name }}}}
        - name: state
          {{- if .Values.postgres.existingSecret }}
          secret:
            secretName: {{ quote .Values.postgres.existingSecret }}
            items: [{key: {{ quote .Values.postgres.key }}, path: url}]
          {{- else }}
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default (print $name "-state") | quote }}
          {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
