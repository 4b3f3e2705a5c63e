{{- if include "reconciler.redis.isBundled" . }}
{{- $id := list . "redis" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "reconciler.metadata" $id | nindent 2 }}
spec:
  replicas: 1
  # Two at once would each grant the same lock.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "reconciler.componentSelector" $id | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "reconciler.componentSelector" $id | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- include "reconciler.scheduling" .Values.redis.bundled | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote .Values.redis.bundled.image }}
          # The password goes in on standard input, to stay off the command line.
          command:
            - sh
            - -c
            - |
              password=`printf %s "${REDISCLI_AUTH:?the password is empty}" | sed 's/["\\\\]/\\\\&/g'` || exit 1
              exec redis-server - "$@" <<END
              requirepass "$password"
              save ""
              END
            - redis
          args: [--bind, "* -::*", --port, "6379"]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: {{ include "reconciler.redis.secret" . | quote }}, key: {{ quote .Values.redis.passwordKey }}}
          ports:
            - {name: redis, containerPort: 6379}
          livenessProbe:
            exec: {command: [sh, -c, "redis-cli ping | grep -qE 'PONG|NOAUTH'"]}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
          resources:
            {{- toYaml .Values.redis.bundled.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "reconciler.metadata" $id | nindent 2 }}
spec:
  selector:
    {{- include "reconciler.componentSelector" $id | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
{{- end }}
