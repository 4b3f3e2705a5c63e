{{- if .Values.podDisruptionBudget.enabled }}
{{- range $component, $_ := omit (include "reconciler.components" . | fromJson) "flower" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "reconciler.metadata" (list $ $component) | nindent 2 }}
spec:
  maxUnavailable: {{ $.Values.podDisruptionBudget.maxUnavailable }}
  # Every role is unready while Redis is away, and that must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "reconciler.componentSelector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
