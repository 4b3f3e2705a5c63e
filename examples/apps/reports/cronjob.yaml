apiVersion: batch/v1
kind: CronJob
metadata:
  name: reports
spec:
  schedule: "0 6 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: report
              image: busybox:1.37
              command: [echo, report sent]
