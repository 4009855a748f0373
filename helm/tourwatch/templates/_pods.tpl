{{/* What every pod has. Service links would inject TOURWATCH_* variables, which the server reads as options. */}}
{{- define "tourwatch.pod" -}}
enableServiceLinks: false
automountServiceAccountToken: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with $value }}
{{ $key }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "tourwatch.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "tourwatch.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "tourwatch.container" -}}
image: {{ include "tourwatch.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{ include "tourwatch.confined" . }}
{{- end }}

{{- define "tourwatch.ports" -}}
ports:
  - {name: grpc, containerPort: 50051}
  - {name: http, containerPort: 8080}
  - {name: probes, containerPort: 8081}
{{- end }}

{{/* They have a plain port of their own, since the kubelet has neither a token nor a certificate. */}}
{{- define "tourwatch.probes" -}}
startupProbe:
  httpGet: {path: /readyz, port: probes}
  periodSeconds: 1
  timeoutSeconds: 3
  failureThreshold: 300
readinessProbe:
  httpGet: {path: /readyz, port: probes}
  periodSeconds: 5
  timeoutSeconds: 3
livenessProbe:
  httpGet: {path: /healthz, port: probes}
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{/* Secrets are mounted as whole directories, which the kubelet keeps up to date. */}}
{{- define "tourwatch.mounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if .Values.auth.tokens }}
- {name: tokens, mountPath: /etc/tourwatch/tokens, readOnly: true}
{{- end }}
{{- if .Values.tls.existingSecret }}
- {name: tls, mountPath: /etc/tourwatch/tls, readOnly: true}
{{- end }}
{{- end }}

{{- define "tourwatch.volumes" -}}
- {name: tmp, emptyDir: {}}
{{- if .Values.auth.tokens }}
- name: tokens
  secret:
    secretName: {{ include "tourwatch.tokenSecret" . | quote }}
    items: [{key: write-token, path: write-token}, {key: read-token, path: read-token}]
{{- end }}
{{- include "tourwatch.tlsVolume" . }}
{{- end }}

{{/* Naming the keys makes the kubelet report which one a Secret lacks. */}}
{{- define "tourwatch.tlsVolume" -}}
{{- with .Values.tls.existingSecret }}
- name: tls
  secret:
    secretName: {{ quote . }}
    items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}, {key: ca.crt, path: ca.crt}]
{{- end }}
{{- end }}

{{/* The arguments of the SDK's Tls, for the chart's own callers. */}}
{{- define "tourwatch.clientTls" -}}
{{- if .Values.tls.existingSecret -}}
ca: /etc/tourwatch/tls/ca.crt
server_name: {{ include "tourwatch.serverName" . | quote }}
{{- if .Values.tls.mutual }}
certificate: /etc/tourwatch/tls/tls.crt
key: /etc/tourwatch/tls/tls.key
{{- end }}
{{- end }}
{{- end }}
