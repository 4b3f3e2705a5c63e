# Polling is only a safety net here: the watcher reports hand edits, and the webhook reports commits.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
data:
  timeout.reconciliation: 180s
  timeout.reconciliation.jitter: 60s
