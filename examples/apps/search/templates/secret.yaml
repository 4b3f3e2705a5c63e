# Random with every render. The reconciler notices that, and keeps the value that is live.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  API_KEY: {{ randAlphaNum 32 | quote }}
