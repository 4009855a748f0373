{{- /* Rejects invalid combinations of values. values.schema.json checks each value alone. */ -}}
{{- with .Values }}
{{- if not .image.repository }}
{{- fail "set image.repository: build the Dockerfile and push the image to a registry of yours" }}
{{- end }}
{{- if kindIs "float64" .image.tag }}
{{- fail "image.tag was read as a number, which may change its digits: put it in quotes" }}
{{- end }}
{{- $limit := dig "limits" "memory" "" (.resources | default dict) }}
{{- if and $limit .config.memory_budget }}
{{- if ge (include "tourwatch.bytes" .config.memory_budget | int64) (include "tourwatch.bytes" $limit | int64) }}
{{- fail "config.memory_budget must be below resources.limits.memory, or the server is killed before it evicts models" }}
{{- end }}
{{- end }}
{{- if and (include "tourwatch.proxied" $) (not .postgres.existingSecret) }}
{{- fail "several replicas share their state in PostgreSQL: set postgres.existingSecret, or replicas=1" }}
{{- end }}
{{- if and .postgres.existingSecret .persistence.existingClaim }}
{{- fail "postgres.existingSecret and persistence.existingClaim both name the state: choose one" }}
{{- end }}
{{- if and (or .tls.mutual .tls.serverName) (not .tls.existingSecret) }}
{{- fail "tls.mutual and tls.serverName need a certificate: set tls.existingSecret" }}
{{- end }}
{{- if not (or .auth.tokens .tls.mutual .auth.allowUnauthenticated) }}
{{- fail "with neither auth.tokens nor tls.mutual, anyone could see the cameras' images: set one, or auth.allowUnauthenticated" }}
{{- end }}
{{- if and .auth.existingSecret (not .auth.tokens) }}
{{- fail "auth.existingSecret would be ignored: set auth.tokens=true" }}
{{- end }}
{{- if and .networkPolicy.allowFrom (not .networkPolicy.enabled) }}
{{- fail "networkPolicy.allowFrom would be ignored: set networkPolicy.enabled=true" }}
{{- end }}
{{- if eq (int .service.grpcPort) (int .service.httpPort) }}
{{- fail "service.grpcPort and service.httpPort must differ" }}
{{- end }}
{{- if and .monitoring.rules (not .monitoring.serviceMonitor) }}
{{- fail "monitoring.rules select the job that monitoring.serviceMonitor creates: set both" }}
{{- end }}
{{- if and .watch.enabled (not .watch.config.cameras) }}
{{- fail "watch.enabled needs at least one camera in watch.config.cameras" }}
{{- end }}
{{- if and .site.image .site.volume }}
{{- fail "site.image and site.volume both provide the site directory: choose one" }}
{{- end }}
{{- if and .site.prune (not (or .site.image .site.volume)) }}
{{- fail "site.prune would be ignored: set site.image or site.volume" }}
{{- end }}
{{- range list . .watch }}
{{- $names := list }}
{{- range .extraVolumes }}{{ $names = append $names .name }}{{ end }}
{{- range .extraVolumeMounts }}
{{- if not (has .name $names) }}
{{- fail (printf "extraVolumeMounts names the volume %q: add it to the extraVolumes beside it" .name) }}
{{- end }}
{{- end }}
{{- end }}
{{- if hasKey .watch.config "server" }}
{{- fail "the chart writes watch.config.server itself: leave it out" }}
{{- end }}
{{- end }}
