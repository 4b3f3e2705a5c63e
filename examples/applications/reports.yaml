# Manual: differences are shown, and nothing changes until `reconciler app sync reports`.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: reports
  namespace: argocd
  finalizers:
    - resources-finalizer.argocd.argoproj.io
spec:
  project: default
  source:
    repoURL: https://git.example.com/examples.git
    targetRevision: main
    path: apps/reports
  destination:
    server: https://kubernetes.default.svc
    namespace: reports
  syncPolicy:
    syncOptions:
      - CreateNamespace=true
