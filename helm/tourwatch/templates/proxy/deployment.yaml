{{- if include "tourwatch.proxied" . }}
{{- $name := print (include "tourwatch.name" .) "-proxy" }}
{{- $proxy := list . "proxy" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "tourwatch.labels" $proxy | nindent 4 }}
spec:
  replicas: {{ .Values.proxy.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "tourwatch.selector" $proxy | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tourwatch.labels" $proxy | nindent 8 }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/proxy/config.yaml") . | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "tourwatch.pod" . | nindent 6 }}
      {{- include "tourwatch.spread" $proxy | nindent 6 }}
      containers:
        - name: haproxy
          image: {{ quote .Values.proxy.image }}
          {{- include "tourwatch.confined" . | nindent 10 }}
          command: [sh, /etc/tourwatch/config/run-proxy.sh]
          lifecycle:
            # Keep accepting until the Service has stopped sending connections here.
            preStop: {exec: {command: [sleep, "5"]}}
          {{- include "tourwatch.ports" . | nindent 10 }}
          {{- include "tourwatch.probes" . | nindent 10 }}
          resources: {{- toYaml .Values.proxy.resources | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/tourwatch/config, readOnly: true}
            {{- if .Values.tls.existingSecret }}
            - {name: tls, mountPath: /etc/tourwatch/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: config, configMap: {name: {{ $name }}}}
        {{- include "tourwatch.tlsVolume" . | indent 8 }}
{{- end }}
