{{- define "reconciler.redis.isBundled" -}}
{{- if not (or .Values.redis.external.host .Values.redis.external.sentinel.addresses) }}true{{ end -}}
{{- end }}

{{/* host:port, or the Sentinels' separated by commas. */}}
{{- define "reconciler.redis.address" -}}
{{- $external := .Values.redis.external -}}
{{- if and $external.host $external.sentinel.addresses -}}
{{- fail "set redis.external.host or redis.external.sentinel.addresses, not both" -}}
{{- else if $external.sentinel.addresses -}}
{{ join "," $external.sentinel.addresses }}
{{- else if $external.host -}}
{{ $external.host }}:{{ $external.port }}
{{- else if or $external.tls.enabled $external.username -}}
{{- fail "redis.external.tls and redis.external.username need redis.external.host or Sentinel addresses" -}}
{{- else -}}
{{ include "reconciler.name" . }}-redis.{{ .Release.Namespace }}.svc:6379
{{- end -}}
{{- end }}

{{/* The Secret with the password; empty for an external Redis that has none. */}}
{{- define "reconciler.redis.secret" -}}
{{- if .Values.redis.existingSecret }}{{ .Values.redis.existingSecret }}
{{- else if include "reconciler.redis.isBundled" . }}{{ include "reconciler.name" . }}-redis
{{- end -}}
{{- end }}

{{/* Each credential, as a JSON list: its Secret and key, our variable for its file, and KEDA's name for it. */}}
{{- define "reconciler.redis.credentials" -}}
{{- $external := .Values.redis.external -}}
{{- $all := list -}}
{{- with include "reconciler.redis.secret" . -}}
  {{- $all = append $all (dict "secret" . "key" $.Values.redis.passwordKey "variable" "PASSWORD" "keda" "password") -}}
{{- end -}}
{{- with $external.sentinel.passwordKey -}}
  {{- $secret := required "redis.external.sentinel.passwordKey needs redis.existingSecret" $.Values.redis.existingSecret -}}
  {{- $all = append $all (dict "secret" $secret "key" . "variable" "SENTINEL_PASSWORD" "keda" "sentinelPassword") -}}
{{- end -}}
{{- if and (or $external.tls.caSecret $external.tls.clientSecret) (not $external.tls.enabled) -}}
  {{- fail "redis.external.tls names a Secret, so set redis.external.tls.enabled" -}}
{{- end -}}
{{- with $external.tls.caSecret -}}
  {{- $all = append $all (dict "secret" . "key" "ca.crt" "variable" "CA" "keda" "ca") -}}
{{- end -}}
{{- with $external.tls.clientSecret -}}
  {{- $all = append $all (dict "secret" . "key" "tls.crt" "variable" "CERT" "keda" "cert") -}}
  {{- $all = append $all (dict "secret" . "key" "tls.key" "variable" "KEY" "keda" "key") -}}
{{- end -}}
{{- toJson $all -}}
{{- end }}

{{- define "reconciler.redis.env" -}}
{{- $external := .Values.redis.external -}}
{{- $scheme := ternary "rediss" "redis" $external.tls.enabled -}}
{{- $address := include "reconciler.redis.address" . -}}
- name: RECONCILER_REDIS_URL
  {{- if $external.sentinel.addresses }}
  value: {{ printf "%s+sentinel://%s/%s/%v" $scheme $address $external.sentinel.masterName $external.db | quote }}
  {{- else }}
  value: {{ printf "%s://%s/%v" $scheme $address $external.db | quote }}
  {{- end }}
{{- with $external.username }}
- {name: RECONCILER_REDIS_USERNAME, value: {{ quote . }}}
{{- end }}
{{- range include "reconciler.redis.credentials" . | fromJsonArray }}
- {name: RECONCILER_REDIS_{{ .variable }}_FILE, value: /etc/reconciler/redis/{{ .keda }}}
{{- end }}
{{- end }}
