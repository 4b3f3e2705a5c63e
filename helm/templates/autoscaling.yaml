{{- $name := include "reconciler.name" . }}
{{- $external := .Values.redis.external }}
{{- $credentials := include "reconciler.redis.credentials" . | fromJsonArray }}
{{- $usesKeda := false }}
{{- range $component, $it := include "reconciler.components" . | fromJson }}
{{- $scaling := dig "autoscaling" (dict "mode" "none") $it.values }}
{{- if and (ne $scaling.mode "none") (gt (int $scaling.minReplicas) (int $scaling.maxReplicas)) }}
{{- fail (printf "%s: autoscaling.minReplicas is above maxReplicas" $component) }}
{{- end }}
{{- if eq $scaling.mode "cpu" }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "reconciler.metadata" (list $ $component) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-{{ $component }}}
  minReplicas: {{ $scaling.minReplicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $scaling.cpuUtilization }}}
{{- else if eq $scaling.mode "queue" }}
{{- $usesKeda = true }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "reconciler.metadata" (list $ $component) | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ $name }}-{{ $component }}}
  minReplicaCount: {{ $scaling.minReplicas }}
  maxReplicaCount: {{ $scaling.maxReplicas }}
  advanced:
    # KEDA's own name for it could pass 63 characters.
    horizontalPodAutoscalerConfig: {name: {{ $name }}-{{ $component }}-q}
  triggers:
    {{- range $lane := list "requests" "events" "polls" }}
    - type: {{ ternary "redis" "redis-sentinel" (empty $external.sentinel.addresses) }}
      metadata:
        {{- if $external.sentinel.addresses }}
        addresses: {{ include "reconciler.redis.address" $ | quote }}
        sentinelMaster: {{ quote $external.sentinel.masterName }}
        {{- else }}
        address: {{ include "reconciler.redis.address" $ | quote }}
        {{- end }}
        {{- if $external.username }}
        usernameFromEnv: RECONCILER_REDIS_USERNAME
        {{- end }}
        databaseIndex: {{ quote $external.db }}
        enableTLS: {{ quote $external.tls.enabled }}
        listName: {{ list "reconciler" $lane $it.pool | compact | join "." }}
        listLength: {{ quote $scaling.queueLength }}
      {{- if $credentials }}
      authenticationRef: {name: {{ $name }}-redis}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
{{- if and $usesKeda $credentials }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "reconciler.metadata" (list . "redis") | nindent 2 }}
spec:
  secretTargetRef:
    {{- range $credentials }}
    - {parameter: {{ .keda }}, name: {{ quote .secret }}, key: {{ quote .key }}}
    {{- end }}
{{- end }}
