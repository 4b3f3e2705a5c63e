{{- $id := list . "metrics" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "reconciler.metadata" $id | nindent 2 }}
spec:
  clusterIP: None
  # A role that is not ready is the one whose metrics you want.
  publishNotReadyAddresses: true
  selector:
    {{- include "reconciler.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (include "reconciler.metadata" $id | fromYaml) (dict "labels" .Values.serviceMonitor.labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "reconciler.componentSelector" $id | nindent 6 }}
  podTargetLabels: [app.kubernetes.io/component]
  endpoints:
    - {port: metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
