# One detector, with a standby, and a weekly choice of ε. It needs a Secret:
#   kubectl create secret generic stream-detector-checkout --from-literal=KAFKA_PASSWORD=...
apiVersion: v1
kind: ConfigMap
metadata:
  name: stream-detector-checkout
data:
  detector.toml: |
    [kafka]
    brokers = "kafka.example.com:9093"

    [kafka.client]
    "security.protocol" = "SASL_SSL"
    "sasl.mechanism" = "SCRAM-SHA-512"
    "sasl.username" = "detector"
    "sasl.password" = "${KAFKA_PASSWORD}"

    [input]
    topic = "checkout"
    key = ["host"]
    features = ["latency_ms", "cpu"]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-detector-checkout
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: stream-detector
      app.kubernetes.io/instance: checkout
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stream-detector
        app.kubernetes.io/instance: checkout
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 90 # for the last commit and snapshot
      containers:
        - name: detector
          image: registry.example.com/stream-detector:0.1.0
          args: [run, --log-format, json]
          envFrom:
            - secretRef: { name: stream-detector-checkout }
          ports:
            - { name: metrics, containerPort: 9464 }
          # /healthz passes while it restores or waits for Kafka, as a restart would not help.
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 10
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi } # model.max_memory, which is 1GB by default, and 1Gi more
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: config, mountPath: /config, readOnly: true }
      volumes:
        - name: config
          configMap: { name: stream-detector-checkout }
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: stream-detector-checkout-tune
spec:
  schedule: "0 6 * * 2"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 21600 # or a job that hangs would forbid all later ones
      backoffLimit: 1
      podFailurePolicy:
        rules:
          # Status 2 is a refusal that a person should read. Another try would only repeat it.
          - action: FailJob
            onExitCodes: { operator: In, values: [2] }
      template:
        spec:
          automountServiceAccountToken: false
          restartPolicy: Never
          containers:
            - name: tune
              image: registry.example.com/stream-detector:0.1.0
              # Without --alert-rate, it goes by what `label` has recorded. It applies only an ε
              # that still catches plain faults and is quiet, so never add --force here.
              args: [tune, --from, 7d, --alert-rate, 5/d, --apply]
              envFrom:
                - secretRef: { name: stream-detector-checkout }
              resources:
                requests: { cpu: 500m, memory: 1Gi }
                limits: { memory: 4Gi }
              securityContext:
                runAsNonRoot: true
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: { drop: [ALL] }
                seccompProfile: { type: RuntimeDefault }
              volumeMounts:
                - { name: config, mountPath: /config, readOnly: true }
                - { name: scratch, mountPath: /tmp }
          volumes:
            - name: config
              configMap: { name: stream-detector-checkout }
            - name: scratch
              emptyDir: {}
