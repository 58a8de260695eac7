route:
  receiver: chat
  group_by: [alertname, job]
  routes:
    - matchers: [severity="page"]
      receiver: pager

inhibit_rules:
  - source_matchers: [alertname="AnomalySustained"]
    target_matchers: [alertname="AnomalyDetected"]
    equal: [job, key]
  - source_matchers: [alertname="AlertStorm"]
    target_matchers: [alertname="AnomalyDetected"]
    equal: [job]
  - source_matchers: [alertname="ManyKeysSilent"]
    target_matchers: [alertname="KeySilent"]
    equal: [job]
  - source_matchers: [alertname="InputStopped"]
    target_matchers: [alertname=~"KeySilent|ManyKeysSilent|ShardStalled"]
    equal: [job]
  - source_matchers: [alertname=~"DetectorBlocked|DetectorStuck"]
    target_matchers: [alertname=~"DetectorFallingBehind|InputStopped|ShardStalled"]
    equal: [job]

# These send nothing until you give them a pagerduty_configs, slack_configs or the like.
receivers:
  - name: chat
  - name: pager
