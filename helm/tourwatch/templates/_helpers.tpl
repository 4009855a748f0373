{{/* Short enough for the suffixes, and for the revision label of a StatefulSet. */}}
{{- define "tourwatch.name" -}}
{{- ternary .Release.Name (printf "%s-tourwatch" .Release.Name) (contains "tourwatch" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{/* These three take (list $ COMPONENT). */}}
{{- define "tourwatch.selector" -}}
app.kubernetes.io/name: tourwatch
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "tourwatch.labels" -}}
{{- $ := first . -}}
{{ include "tourwatch.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
helm.sh/chart: {{ $.Chart.Name }}-{{ $.Chart.Version }}
{{- end }}

{{- define "tourwatch.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "tourwatch.selector" . | nindent 8 }}
{{- end }}

{{- define "tourwatch.proxied" -}}
{{- if gt (int .Values.replicas) 1 }}true{{ end -}}
{{- end }}

{{/* The component that callers reach. */}}
{{- define "tourwatch.front" -}}
{{- if include "tourwatch.proxied" . }}proxy{{ else }}server{{ end -}}
{{- end }}

{{- define "tourwatch.target" -}}
{{ include "tourwatch.name" . }}:{{ .Values.service.grpcPort }}
{{- end }}

{{- define "tourwatch.tokenSecret" -}}
{{ .Values.auth.existingSecret | default (printf "%s-tokens" (include "tourwatch.name" .)) }}
{{- end }}

{{/* The bytes in 4Gi, as Kubernetes writes sizes, or in 4GiB, as the server does. */}}
{{- define "tourwatch.bytes" -}}
{{- $text := toString . | upper | nospace | trimSuffix "B" -}}
{{- $units := dict "K" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "KI" 1024 "MI" 1048576 "GI" 1073741824 "TI" 1099511627776 -}}
{{- $unit := regexFind "[KMGT]I?$" $text -}}
{{- mulf (trimSuffix $unit $text) (get $units $unit | default 1) | int64 -}}
{{- end }}

{{- define "tourwatch.serverName" -}}
{{ .Values.tls.serverName | default (printf "%s.%s.svc" (include "tourwatch.name" .) .Release.Namespace) }}
{{- end }}
