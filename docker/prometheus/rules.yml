# Needs Prometheus 2.42 or later. Give each detector a job of its own; its copies share it.
# docs/monitoring.md has a runbook entry for each rule.
groups:
  - name: stream-detector-anomalies
    rules:
      # While a detector is down or restoring, a key's series are missing though nothing is mended.
      # The rules below then keep what was firing, for up to an hour.
      - record: job:stream_detector_away:max
        expr: |
          max by (job) (last_over_time(stream_detector_info[1h]))
          unless (
            max by (job) (stream_detector_state{state="running"}) == 1
            unless max by (job) (stream_detector_state{state="restoring"}) == 1
          )

      - alert: AnomalyDetected
        # The series lasts five minutes. With two more, the alert outlasts Alertmanager's
        # default group_interval, so it is sent even when it joins a group that was just sent.
        expr: max without (instance) (stream_detector_anomaly_score)
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: '{{ or $labels.key $labels.job }}: {{ $labels.feature }} is anomalous'
          description: >-
            {{ $of := printf "{job=%q,key=%q,feature=%q}" $labels.job $labels.key $labels.feature -}}
            {{ $labels.feature }} was
            {{ with print "stream_detector_anomaly_value" $of | query }}{{ first . | value | printf "%.5g" }}{{ end }};
            {{ with print "stream_detector_anomaly_expected_low" $of | query }}{{ first . | value | printf "%.5g" }}{{ end }} to
            {{ with print "stream_detector_anomaly_expected_high" $of | query }}{{ first . | value | printf "%.5g" }}{{ end }}
            was expected. Its score is {{ printf "%.1f" $value }}.

      - alert: AnomalySustained
        # No feature label: the blame may move without making this a new page.
        expr: |
          max without (instance) (
            stream_detector_spell_duration_seconds >= 300
            and stream_detector_spell_flagged_events >= 5
          )
          or (
            max without (instance) (last_over_time(stream_detector_spell_duration_seconds[1h]))
            and ignoring (alertname, alertstate, severity)
              ALERTS{alertname="AnomalySustained",alertstate="firing"}
            and on (job) job:stream_detector_away:max
          )
        for: 1m
        keep_firing_for: 2m # bridges a hand-over between copies
        labels:
          severity: page
        annotations:
          summary: '{{ or $labels.key $labels.job }} has been anomalous for {{ humanizeDuration $value }}'
          description: >-
            {{ with printf "stream_detector_anomaly_value{job=%q,key=%q}" $labels.job $labels.key | query -}}
            {{ first . | label "feature" }} is most to blame. {{ end -}}
            The page lasts until the key's incidents are resolved.

      - alert: AlertStorm
        expr: |
          (
            sum by (job) (increase(stream_detector_incidents_total[5m]))
              > clamp_min(0.1 * sum by (job) (stream_detector_keys{state="warm"}), 20)
          )
          or sum by (job) (increase(stream_detector_omitted_anomalies_total[5m])) > 0
        keep_firing_for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.job }}: many keys are anomalous at once'
          description: Look for one cause, such as a release or a change of units. The alerts topic has every key.

      - alert: KeySilent
        expr: |
          time() - (
            max without (instance) (stream_detector_silent_since_timestamp_seconds)
            or (
              max without (instance) (last_over_time(stream_detector_silent_since_timestamp_seconds[1h]))
              and ignoring (alertname, alertstate, severity)
                ALERTS{alertname="KeySilent",alertstate="firing"}
              and on (job) job:stream_detector_away:max
            )
          )
        for: 1m # so that ManyKeysSilent comes first, and inhibits it
        keep_firing_for: 2m
        labels:
          severity: page
        annotations:
          summary: '{{ or $labels.key $labels.job }} has sent nothing for {{ humanizeDuration $value }}'
          description: The page lasts until the key sends again, or for alerts.accept_after.

      - alert: ManyKeysSilent
        # The second part finds silent keys that have no series, and so no page of their own.
        expr: |
          (
            sum by (job) (stream_detector_silent_keys)
              > clamp_min(0.1 * sum by (job) (stream_detector_keys{state="warm"}), 5)
          )
          or sum by (job) (stream_detector_silent_keys)
            > count by (job) (stream_detector_silent_since_timestamp_seconds)
          or max by (job) (ALERTS{alertname="ManyKeysSilent",alertstate="firing"})
            and job:stream_detector_away:max
        keep_firing_for: 3m # outlasts the pages that it inhibits
        labels:
          severity: page
        annotations:
          summary: '{{ $labels.job }}: many keys are silent at once'
          description: Look for one cause, such as a collector or a network. The alerts topic has every key.

      - alert: KeysFellSilent
        # The counter also finds a silence that is too short, or too long ago, for the gauge.
        expr: |
          sum by (job) (stream_detector_silent_keys) > 0
          or sum by (job) (increase(stream_detector_alerts_total{kind="silence"}[10m])) > 0
          or max by (job) (ALERTS{alertname="KeysFellSilent",alertstate="firing"})
            and job:stream_detector_away:max
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.job }}: keys have stopped sending'
          description: The alerts of kind "silence" in the alerts topic name them.

  - name: stream-detector-health
    rules:
      - alert: DetectorDown
        # The first part finds a detector that never started; the second, one whose targets are gone.
        expr: |
          max by (job) (up{job=~".*stream-detector.*"}) == 0
          or (
            max by (job) (last_over_time(stream_detector_info[1d]))
            unless max by (job) (stream_detector_info)
          )
        for: 2m
        labels:
          severity: page
        annotations:
          summary: '{{ $labels.job }}: no copy is up'
          description: Nothing is being scored. The last line of a copy's log says why it ended.

      - alert: DetectorStuck
        expr: |
          timestamp(stream_detector_heartbeat_timestamp_seconds)
            - stream_detector_heartbeat_timestamp_seconds > 120
        for: 2m
        labels:
          severity: page
        annotations:
          summary: '{{ $labels.job }}: the loop of {{ $labels.instance }} is stuck'
          description: Restart that copy. Another goes on from its last commit.

      - alert: DetectorBlocked
        expr: |
          max by (job) (stream_detector_state{state="blocked"}) == 1
          or max by (job) (stream_detector_state{state=~"running|restoring"}) == 0
        for: 5m
        labels:
          severity: page
        annotations:
          summary: '{{ $labels.job }} is up but cannot work'
          description: Its log names the broker, topic, right or registry that it is waiting for.

      - alert: DetectorFallingBehind
        # More than a minute's work is waiting, and it is not shrinking as a replay's would.
        expr: |
          sum by (job) (stream_detector_consumer_lag_records)
            > clamp_min(60 * sum by (job) (rate(stream_detector_events_total[5m])), 100)
          and sum by (job) (stream_detector_consumer_lag_records)
            >= sum by (job) (stream_detector_consumer_lag_records offset 5m)
        for: 10m
        labels:
          severity: page
        annotations:
          summary: '{{ $labels.job }} is {{ humanize $value }} records behind, and not catching up'
          description: Alerts are late. Give it more CPU or, with partition shards, more copies.

      - record: job:stream_detector_idle:bool
        # By arrival, not by event time, which may be years old in a replay.
        expr: |
          sum by (job) (increase(stream_detector_events_total[5m])) == bool 0
          and max by (job) (stream_detector_state{state="running"}) == 1
          unless sum by (job) (stream_detector_consumer_lag_records) > 100

      - alert: InputStopped
        # With windows or silence, the detector tells a stall sooner. Either way it is one alert.
        expr: |
          job:stream_detector_idle:bool == 1
          and (
            sum by (job) (stream_detector_stalled_shards) > 0
            or min_over_time(job:stream_detector_idle:bool[10m]) == 1
              and job:stream_detector_idle:bool offset 10m == 1
          )
        keep_firing_for: 5m # outlasts the pages that it inhibits
        labels:
          severity: page
        annotations:
          summary: '{{ $labels.job }}: the input topic has stopped'
          description: The detector is caught up and no record is coming. Check the producers.

      - alert: ShardStalled
        # Apart from InputStopped, so that it inhibits no page for the keys of other shards.
        expr: |
          sum by (job) (stream_detector_stalled_shards) > 0
          unless job:stream_detector_idle:bool == 1
        for: 3m
        keep_firing_for: 2m
        labels:
          severity: page
        annotations:
          summary: '{{ $labels.job }}: a shard has no events, though records are coming'
          description: Its partition has stopped, or all its records are rejected or filtered out.

      - record: job:stream_detector_rejected:ratio_rate10m
        expr: |
          sum by (job) (rate(stream_detector_events_total{status="rejected"}[10m]))
            / (sum by (job) (rate(stream_detector_events_total[10m])) > 0)

      - alert: RejectsRising
        # A small share that has long been there is not news.
        expr: |
          job:stream_detector_rejected:ratio_rate10m > 0.01
          and sum by (job) (increase(stream_detector_rejected_total[10m])) >= 10
          unless job:stream_detector_rejected:ratio_rate10m
            < clamp_max(2 * avg_over_time(job:stream_detector_rejected:ratio_rate10m[6h] offset 10m), 0.2)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.job }} is rejecting {{ humanizePercentage $value }} of its input'
          description: Each record in the dead letters has headers that say why.

      - alert: EventsDropped
        # Without windows, a late event is scored all the same.
        expr: |
          (
            sum by (job) (increase(stream_detector_late_events_total[15m])) > 0
            or sum by (job) (
              stream_detector_late_events_total unless stream_detector_late_events_total offset 15m
            ) > 0
          )
          and on (job) stream_detector_windows_total
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.job }} has left events out of their windows'
          description: They came too late, or with a wrong time. The log names their keys.

      - alert: SettingsDiffer
        expr: max by (job) (stream_detector_settings_differ) == 1
        for: 15m # longer than a rolling update
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.job }}: copies in one group have different settings'
          description: Faults may be missed. A second detector needs a kafka.group of its own.

      - alert: FieldMissing
        expr: max by (job, field) (stream_detector_field_missing) == 1
        for: 5m
        keep_firing_for: 10m # a copy that restarts has to see the field lacking anew
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.job }}: the events lack the field {{ $labels.field }}'
          description: Faults may be missed. If it has been renamed, the log suggests the new name.

      - alert: ValuesUnreadable
        expr: |
          sum by (job, field) (increase(stream_detector_unreadable_values_total[10m]))
            > on (job) group_left
              clamp_min(0.05 * sum by (job) (increase(stream_detector_events_total[10m])), 10)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.job }}: {{ $labels.field }} is often not a number'
          description: Those events are scored without it. The log has an example.

      - alert: RecordsLost
        # The loss is mostly found as a copy starts, before any scrape has seen the counter at 0.
        expr: |
          sum by (job) (increase(stream_detector_lost_records_total[30m])) > 0
          or sum by (job) (
            stream_detector_lost_records_total unless stream_detector_lost_records_total offset 30m
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.job }}: retention removed records before they were scored'
          description: The detector was away or behind for longer than the input topic keeps its records.
