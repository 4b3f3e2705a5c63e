{{- if and .Values.defaultProject.create (not .Values.controlKubeconfig.existingSecret) }}
{{- $namespace := include "reconciler.controlNamespace" . }}
{{- $isServed := .Capabilities.APIVersions.Has "argoproj.io/v1alpha1/AppProject" }}
{{- if not (and $isServed (lookup "argoproj.io/v1alpha1" "AppProject" $namespace "default")) }}
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata:
  name: default
  namespace: {{ quote $namespace }}
  annotations:
    # Created once its CRD exists, and then no part of the release: upgrades keep your edits, and uninstalling keeps it.
    helm.sh/hook: post-install,post-upgrade
    # The default policy would delete a project of this name first.
    helm.sh/hook-delete-policy: hook-failed
spec:
  sourceRepos: ["*"]
  destinations: [{server: "*", namespace: "*"}]
  clusterResourceWhitelist: [{group: "*", kind: "*"}]
{{- end }}
{{- end }}
