# For the Prometheus Operator. One for each detector, as its name becomes the job.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: stream-detector-checkout
  labels:
    # kube-prometheus-stack ignores a PodMonitor without this. Put the name of its Helm release here.
    release: kube-prometheus-stack
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: stream-detector
      app.kubernetes.io/instance: checkout
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      relabelings:
        # Copies then differ only in `instance`, so a page survives a hand-over,
        # and a key field with one of these names keeps it.
        - action: labeldrop
          regex: pod|container|namespace|endpoint
