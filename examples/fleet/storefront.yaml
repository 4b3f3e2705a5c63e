# The storefront on every cluster that has an `env` label. A commit goes to dev, then staging, then production.
# Register clusters with `reconciler cluster add CONTEXT --label env=dev`.
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: storefront
  namespace: argocd
  annotations:
    # Dev must stay healthy for 2 minutes and staging for 30. Production then needs `reconciler appset approve`.
    gitops-reconciler/soak: 1=2m,2=30m
    gitops-reconciler/manual-approval: "3"
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - clusters:
        selector:
          matchExpressions:
            - {key: env, operator: In, values: [dev, staging, production]}
  strategy:
    type: RollingSync
    rollingSync:
      steps:
        - matchExpressions: [{key: env, operator: In, values: [dev]}]
        - matchExpressions: [{key: env, operator: In, values: [staging]}]
        - matchExpressions: [{key: env, operator: In, values: [production]}]
          maxUpdate: 25%
  template:
    metadata:
      name: "storefront-{{ .nameNormalized }}"
      labels:
        env: "{{ .metadata.labels.env }}"
    spec:
      project: default
      source:
        repoURL: https://git.example.com/examples.git
        targetRevision: main
        path: apps/storefront
      destination:
        name: "{{ .name }}"
        namespace: "storefront-{{ .metadata.labels.env }}"
      syncPolicy:
        automated:
          prune: true
          selfHeal: true
        syncOptions:
          - CreateNamespace=true
