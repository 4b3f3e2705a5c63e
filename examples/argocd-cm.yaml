# Polls often, so that the demo reacts while you watch. The defaults are 120s and 60s.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
data:
  timeout.reconciliation: 2s
  timeout.reconciliation.jitter: 1s
