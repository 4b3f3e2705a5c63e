resources:
  - ../base
replicas:
  - name: gateway
    count: 2
