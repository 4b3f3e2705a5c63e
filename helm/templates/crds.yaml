{{- /*
Not in the chart's crds/ directory: Helm 4 applies those over CRDs that exist, such as Argo CD's, and fails on the conflict.
A CRD is rendered only if it is missing or this release made it.
*/}}
{{- if and .Values.crds.install (not .Values.controlKubeconfig.existingSecret) }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $crd.metadata.name }}
{{- $marks := dig "metadata" "annotations" dict $live }}
{{- $isOurs := and (eq (get $marks "meta.helm.sh/release-name") $.Release.Name) (eq (get $marks "meta.helm.sh/release-namespace") $.Release.Namespace) (eq (dig "metadata" "labels" "app.kubernetes.io/part-of" "" $live) "gitops-reconciler") }}
{{- if or (not $live) $isOurs }}
---
{{ merge $crd (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
