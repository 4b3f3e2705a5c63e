{{/* By role: what it needs in the control namespace alone. */}}
{{- define "reconciler.rules.control" -}}
worker:
  - {apiGroups: [argoproj.io], resources: [appprojects], verbs: [get, list]}
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list]}
  # To notice a running Argo CD controller.
  - &guard {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [list, watch]}
beat:
  - {apiGroups: [argoproj.io], resources: [appprojects], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
  # It asks only for their metadata, which RBAC cannot tell from their content.
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
  - *guard
watcher:
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch]}
  - *guard
webhook:
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ prepend .Values.webhook.referencedSecrets "argocd-secret" | toJson }}, verbs: [get]}
  # For its size limit.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [argocd-cm], verbs: [get]}
server:
  - {apiGroups: [argoproj.io], resources: [appprojects], verbs: [get, list]}
  # Beside its own keys, `appset preview` reads the Secrets of clusters and repositories.
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list]}
  # For the fleet's pause. RBAC cannot limit a create to one name.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [argocd-cm], verbs: [patch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
{{- end }}

{{/* By role: what it needs wherever Applications are. */}}
{{- define "reconciler.rules.applications" -}}
worker:
  - {apiGroups: [argoproj.io], resources: [applications], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [argoproj.io], resources: [applicationsets], verbs: [get, list, update, patch]}
  - {apiGroups: [argoproj.io], resources: [applicationsets/status, applicationsets/finalizers], verbs: [update, patch]}
  - {apiGroups: [""], resources: [events], verbs: [list, create, patch]}
beat:
  - {apiGroups: [argoproj.io], resources: [applications, applicationsets], verbs: [list, watch]}
server:
  - {apiGroups: [argoproj.io], resources: [applications, applicationsets], verbs: [get, list, patch]}
{{- end }}

{{/* By role: what it needs outside any namespace. */}}
{{- define "reconciler.rules.cluster" -}}
server:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
{{- end }}

{{/* By role: what it needs where apps are deployed to this cluster. */}}
{{- define "reconciler.rules.deploy" -}}
{{- $reading := list -}}
{{- range .Values.rbac.deploy.rules -}}
  {{- if .resources }}{{ $reading = append $reading (set (deepCopy .) "verbs" (list "list" "watch")) }}{{ end -}}
{{- end -}}
{{- dict "worker" .Values.rbac.deploy.rules "watcher" $reading | toYaml -}}
{{- end }}

{{/* Takes root, role, purpose, rules and namespace. With no namespace the rules hold across the cluster. */}}
{{- define "reconciler.grant" -}}
{{- if .rules }}
{{- $account := printf "%s-%s" (include "reconciler.name" .root) .role }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- /* With the release's namespace, since releases of one name may live in several. */}}
{{- $metadata := dict "name" (printf "%s:%s:%s" .root.Release.Namespace $account .purpose) "labels" (include "reconciler.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}
{{- end }}
