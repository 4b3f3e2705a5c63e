# Wave 1: applied once the migration has succeeded.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
  annotations:
    argocd.argoproj.io/sync-wave: "1"
spec:
  replicas: 1
  selector:
    matchLabels:
      app: cache
  template:
    metadata:
      labels:
        app: cache
      annotations:
        sandbox.gitops-reconciler/seconds: "2"
    spec:
      containers:
        - name: main
          image: redis:7.4
          ports:
            - containerPort: 6379
---
apiVersion: v1
kind: Service
metadata:
  name: cache
  annotations:
    argocd.argoproj.io/sync-wave: "1"
spec:
  selector:
    app: cache
  ports:
    - port: 6379
