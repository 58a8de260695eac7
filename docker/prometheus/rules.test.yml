# promtool test rules docker/prometheus/rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: one flagged event warns for longer than group_interval, and pages nobody
    interval: 1m
    input_series:
      - { series: 'stream_detector_anomaly_score{job="d",instance="a",key="web-7",host="web-7",feature="ms"}', values: 9.3x4 stale }
      - { series: 'stream_detector_anomaly_value{job="d",instance="a",key="web-7",host="web-7",feature="ms"}', values: 212x4 stale }
      - { series: 'stream_detector_anomaly_expected_low{job="d",instance="a",key="web-7",host="web-7",feature="ms"}', values: 88x4 stale }
      - { series: 'stream_detector_anomaly_expected_high{job="d",instance="a",key="web-7",host="web-7",feature="ms"}', values: 131x4 stale }
      - { series: 'stream_detector_spell_duration_seconds{job="d",instance="a",key="web-7",host="web-7"}', values: 0x4 stale }
      - { series: 'stream_detector_spell_flagged_events{job="d",instance="a",key="web-7",host="web-7"}', values: 1x4 stale }
    alert_rule_test:
      - &warned
        eval_time: 0m
        alertname: AnomalyDetected
        exp_alerts:
          - exp_labels: { severity: warning, job: d, key: web-7, host: web-7, feature: ms }
            exp_annotations:
              summary: "web-7: ms is anomalous"
              description: ms was 212; 88 to 131 was expected. Its score is 9.3.
      - { <<: *warned, eval_time: 6m }
      - { eval_time: 8m, alertname: AnomalyDetected }
      - { eval_time: 4m, alertname: AnomalySustained }

  - name: a spell is one page through a hand-over, and ends when its series does
    interval: 1m
    input_series:
      - { series: 'stream_detector_spell_duration_seconds{job="d",instance="a",key="a\"}b"}', values: 0+60x7 stale }
      - { series: 'stream_detector_spell_flagged_events{job="d",instance="a",key="a\"}b"}', values: 1+6x7 stale }
      - { series: 'stream_detector_anomaly_value{job="d",instance="a",key="a\"}b",feature="cpu"}', values: 20x7 stale }
      - { series: 'stream_detector_spell_duration_seconds{job="d",instance="b",key="a\"}b"}', values: _x9 540+60x2 stale }
      - { series: 'stream_detector_spell_flagged_events{job="d",instance="b",key="a\"}b"}', values: _x9 55+6x2 stale }
      - { series: 'stream_detector_spell_duration_seconds{job="d",instance="a",key="hourly"}', values: 3600x20 }
      - { series: 'stream_detector_spell_flagged_events{job="d",instance="a",key="hourly"}', values: 3x20 }
    alert_rule_test:
      - { eval_time: 5m, alertname: AnomalySustained }
      - eval_time: 6m
        alertname: AnomalySustained
        exp_alerts:
          - exp_labels: { severity: page, job: d, key: 'a"}b' }
            exp_annotations:
              summary: 'a"}b has been anomalous for 6m 0s'
              description: cpu is most to blame. The page lasts until the key's incidents are resolved.
      - { eval_time: 15m, alertname: AnomalySustained }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname="AnomalySustained",alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="AnomalySustained",alertstate="firing",job="d",key="a\"}b",severity="page"}', value: 8 }

  - name: a silent key is one page through a hand-over, until it sends again
    interval: 1m
    input_series:
      - { series: 'stream_detector_silent_since_timestamp_seconds{job="d",instance="a",key="web-7",host="web-7"}', values: _x10 0x49 stale }
      - { series: 'stream_detector_silent_since_timestamp_seconds{job="d",instance="b",key="web-7",host="web-7"}', values: _x61 0x118 stale }
      - { series: 'stream_detector_silent_keys{job="d",instance="a"}', values: 0x9 1x49 0x140 }
      - { series: 'stream_detector_silent_keys{job="d",instance="b"}', values: 0x60 1x118 0x20 }
      - { series: 'stream_detector_keys{job="d",state="warm"}', values: 3x200 }
    alert_rule_test:
      - eval_time: 2h
        alertname: KeySilent
        exp_alerts:
          - exp_labels: { severity: page, job: d, key: web-7, host: web-7 }
            exp_annotations:
              summary: web-7 has sent nothing for 2h 0m 0s
              description: The page lasts until the key sends again, or for alerts.accept_after.
    promql_expr_test:
      - expr: sum by (alertname) (count_over_time(ALERTS{alertstate="firing"}[200m]))
        eval_time: 200m
        exp_samples:
          - { labels: '{alertname="KeySilent"}', value: 171 }
          - { labels: '{alertname="KeysFellSilent"}', value: 172 }

  - name: pages last while a detector is down and restoring, and those that had ended stay so
    interval: 1m
    input_series:
      - { series: 'stream_detector_info{job="d"}', values: 1x9 stale _x9 1x20 }
      - { series: 'stream_detector_state{job="d",state="running"}', values: 1x9 stale _x9 0x9 1x10 }
      - { series: 'stream_detector_state{job="d",state="restoring"}', values: 0x9 stale _x9 1x9 0x10 }
      - { series: 'stream_detector_spell_duration_seconds{job="d",key="lasting"}', values: 600x9 stale _x19 2400x10 }
      - { series: 'stream_detector_spell_flagged_events{job="d",key="lasting"}', values: 60x9 stale _x19 240x10 }
      - { series: 'stream_detector_spell_duration_seconds{job="d",key="mended"}', values: 600x3 stale }
      - { series: 'stream_detector_spell_flagged_events{job="d",key="mended"}', values: 60x3 stale }
      - { series: 'stream_detector_silent_since_timestamp_seconds{job="d",key="back meanwhile"}', values: -600x9 stale }
      - { series: 'stream_detector_silent_keys{job="d"}', values: 9x9 stale _x9 0x20 }
    promql_expr_test:
      - expr: sum by (alertname, key) (count_over_time(ALERTS{alertstate="firing"}[40m]))
        eval_time: 39m
        exp_samples:
          - { labels: '{alertname="AnomalySustained",key="lasting"}', value: 39 }
          - { labels: '{alertname="AnomalySustained",key="mended"}', value: 5 }
          - { labels: '{alertname="KeySilent",key="back meanwhile"}', value: 31 }
          - { labels: '{alertname="KeysFellSilent"}', value: 32 }
          - { labels: '{alertname="ManyKeysSilent"}', value: 33 }
          - { labels: '{alertname="DetectorDown"}', value: 8 }

  - name: many silent keys are over five and a tenth of all, or more than can be shown
    interval: 1m
    input_series:
      - { series: 'stream_detector_silent_keys{job="most"}', values: 6x5 }
      - { series: 'stream_detector_keys{job="most",state="warm"}', values: 12x5 }
      - { series: 'stream_detector_silent_keys{job="few"}', values: 5x5 }
      - { series: 'stream_detector_keys{job="few",state="warm"}', values: 12x5 }
      - { series: 'stream_detector_silent_keys{job="large"}', values: 50x5 }
      - { series: 'stream_detector_keys{job="large",state="warm"}', values: 3000x5 }
      - { series: 'stream_detector_silent_keys{job="full"}', values: 2x5 }
      - { series: 'stream_detector_silent_since_timestamp_seconds{job="full",key="a"}', values: 0x5 }
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="ManyKeysSilent",alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{job="most"}', value: 1 }
          - { labels: '{job="full"}', value: 1 }

  - name: a storm is a tenth of the keys, or more than can be shown
    interval: 1m
    input_series:
      - { series: 'stream_detector_incidents_total{job="storm"}', values: 0+100x10 }
      - { series: 'stream_detector_keys{job="storm",state="warm"}', values: 3000x10 }
      - { series: 'stream_detector_incidents_total{job="large"}', values: 0+10x10 }
      - { series: 'stream_detector_keys{job="large",state="warm"}', values: 3000x10 }
      - { series: 'stream_detector_incidents_total{job="small"}', values: 0+1x10 }
      - { series: 'stream_detector_keys{job="small",state="warm"}', values: 3x10 }
      - { series: 'stream_detector_omitted_anomalies_total{job="full"}', values: 0+1x10 }
      - { series: 'stream_detector_alerts_total{job="silent",kind="silence"}', values: 0x5 1x5 }
      - { series: 'stream_detector_alerts_total{job="small",kind="silence"}', values: 4x10 }
    promql_expr_test:
      - &firing
        expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="AlertStorm",job="storm"}', value: 1 }
          - { labels: '{alertname="AlertStorm",job="full"}', value: 1 }
          - { labels: '{alertname="KeysFellSilent",job="silent"}', value: 1 }

  - name: down means every copy, for longer than a restart
    interval: 1m
    input_series:
      - { series: 'up{job="stream-detector-never-started"}', values: 0x10 }
      - { series: 'up{job="something-else"}', values: 0x10 }
      - { series: 'stream_detector_info{job="gone"}', values: 1x3 stale }
      - { series: 'stream_detector_info{job="restarted"}', values: 1x7 stale 1x2 }
      - { series: 'stream_detector_info{job="one-left",instance="a"}', values: 1x3 stale }
      - { series: 'stream_detector_info{job="one-left",instance="b"}', values: 1x10 }
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - { labels: '{alertname="DetectorDown",job="stream-detector-never-started"}', value: 1 }
          - { labels: '{alertname="DetectorDown",job="gone"}', value: 1 }

  - name: stuck or blocked, but not restoring or standing by
    interval: 1m
    input_series:
      - { series: 'stream_detector_heartbeat_timestamp_seconds{job="stuck"}', values: 0+60x3 180x7 }
      - { series: 'stream_detector_heartbeat_timestamp_seconds{job="alive"}', values: 0+60x10 }
      - { series: 'stream_detector_state{job="blocked",instance="a",state="blocked"}', values: 1x10 }
      - { series: 'stream_detector_state{job="blocked",instance="b",state="running"}', values: 1x10 }
      - { series: 'stream_detector_state{job="all-standby",state="running"}', values: 0x10 }
      - { series: 'stream_detector_state{job="restoring",state="running"}', values: 0x10 }
      - { series: 'stream_detector_state{job="restoring",state="restoring"}', values: 1x10 }
      - { series: 'stream_detector_state{job="alive",instance="a",state="running"}', values: 1x10 }
      - { series: 'stream_detector_state{job="alive",instance="b",state="running"}', values: 0x10 }
    promql_expr_test:
      - <<: *firing
        exp_samples:
          - { labels: '{alertname="DetectorStuck",job="stuck"}', value: 1 }
          - { labels: '{alertname="DetectorBlocked",job="blocked"}', value: 1 }
          - { labels: '{alertname="DetectorBlocked",job="all-standby"}', value: 1 }

  - name: falling behind or stopped, but not replaying an old topic
    interval: 1m
    input_series:
      - { series: 'stream_detector_consumer_lag_records{job="behind"}', values: 0+5000x30 }
      - { series: 'stream_detector_events_total{job="behind"}', values: 0+6000x30 }
      - { series: 'stream_detector_consumer_lag_records{job="busy"}', values: 5000x30 }
      - { series: 'stream_detector_events_total{job="busy"}', values: 0+600000x30 }
      - { series: 'stream_detector_consumer_lag_records{job="replay"}', values: 900000-6000x30 }
      - { series: 'stream_detector_events_total{job="replay"}', values: 0+6000x30 }
      - { series: 'stream_detector_state{job="replay",state="running"}', values: 1x30 }
      - { series: 'stream_detector_last_event_timestamp_seconds{job="replay"}', values: -9000000x30 }
      - { series: 'stream_detector_consumer_lag_records{job="stopped"}', values: 0x30 }
      - { series: 'stream_detector_events_total{job="stopped"}', values: 0+100x10 1000x20 }
      - { series: 'stream_detector_state{job="stopped",state="running"}', values: 1x30 }
    promql_expr_test:
      - <<: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="DetectorFallingBehind",job="behind"}', value: 1 }
          - { labels: '{alertname="InputStopped",job="stopped"}', value: 1 }

  - name: rejects that rise or are most of the input, and lost records
    interval: 1m
    input_series:
      - { series: 'stream_detector_events_total{job="rising",status="scored"}', values: 0+1000x60 }
      - { series: 'stream_detector_events_total{job="rising",status="rejected"}', values: 0x45 50+50x15 }
      - { series: 'stream_detector_rejected_total{job="rising"}', values: 0x45 50+50x15 }
      - { series: 'stream_detector_events_total{job="steady",status="scored"}', values: 0+1000x60 }
      - { series: 'stream_detector_events_total{job="steady",status="rejected"}', values: 0+50x60 }
      - { series: 'stream_detector_rejected_total{job="steady"}', values: 0+50x60 }
      - { series: 'stream_detector_events_total{job="all",status="rejected"}', values: 0+50x60 }
      - { series: 'stream_detector_rejected_total{job="all"}', values: 0+50x60 }
      - { series: 'stream_detector_lost_records_total{job="lost"}', values: 0x50 7x10 }
      - { series: 'stream_detector_lost_records_total{job="lost-at-start"}', values: _x50 7x10 }
      - { series: 'stream_detector_lost_records_total{job="lost-long-ago"}', values: 7x60 }
    promql_expr_test:
      - <<: *firing
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="RejectsRising",job="rising"}', value: 1 }
          - { labels: '{alertname="RejectsRising",job="all"}', value: 1 }
          - { labels: '{alertname="RecordsLost",job="lost"}', value: 1 }
          - { labels: '{alertname="RecordsLost",job="lost-at-start"}', value: 1 }

  - name: copies that differ for longer than a rolling update
    interval: 1m
    input_series:
      - { series: 'stream_detector_settings_differ{job="two",instance="working"}', values: 0x30 }
      - { series: 'stream_detector_settings_differ{job="two",instance="standby"}', values: 0x10 1x20 }
      - { series: 'stream_detector_settings_differ{job="rolling"}', values: 0x20 1x10 }
    promql_expr_test:
      - <<: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="SettingsDiffer",job="two"}', value: 1 }

  - name: a field that stays away, and one that is often not a number
    interval: 1m
    input_series:
      - { series: 'stream_detector_field_missing{job="renamed",instance="a",field="ms"}', values: 0x20 1x10 }
      - { series: 'stream_detector_field_missing{job="renamed",instance="standby",field="ms"}', values: 0x30 }
      - { series: 'stream_detector_field_missing{job="blip",field="ms"}', values: 0x25 1x2 0x2 }
      - { series: 'stream_detector_events_total{job="often"}', values: 0+1000x30 }
      - { series: 'stream_detector_unreadable_values_total{job="often",field="ms"}', values: 0+200x30 }
      - { series: 'stream_detector_events_total{job="seldom"}', values: 0+1000x30 }
      - { series: 'stream_detector_unreadable_values_total{job="seldom",field="ms"}', values: 0+10x30 }
    promql_expr_test:
      - <<: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="FieldMissing",job="renamed"}', value: 1 }
          - { labels: '{alertname="ValuesUnreadable",job="often"}', value: 1 }

  - name: dropped events warn, and a stall pages once however it is found
    interval: 1m
    input_series:
      - { series: 'stream_detector_late_events_total{job="dropping"}', values: 0x24 3x5 }
      - { series: 'stream_detector_late_events_total{job="dropping-at-start"}', values: _x25 3x5 }
      - { series: 'stream_detector_late_events_total{job="dropped-long-ago"}', values: 3x30 }
      - { series: 'stream_detector_windows_total{job="dropping"}', values: 0+9x30 }
      - { series: 'stream_detector_windows_total{job="dropping-at-start"}', values: 0+9x30 }
      - { series: 'stream_detector_windows_total{job="dropped-long-ago"}', values: 0+9x30 }
      - { series: 'stream_detector_late_events_total{job="only-out-of-order"}', values: 0+9x30 }
      - { series: 'stream_detector_stalled_shards{job="all"}', values: 0x24 1x5 }
      - { series: 'stream_detector_events_total{job="all"}', values: 0+100x20 2000x9 }
      - { series: 'stream_detector_state{job="all",state="running"}', values: 1x30 }
      - { series: 'stream_detector_stalled_shards{job="one-partition",instance="a"}', values: 0x24 1x5 }
      - { series: 'stream_detector_stalled_shards{job="one-partition",instance="b"}', values: 0x30 }
      - { series: 'stream_detector_events_total{job="one-partition"}', values: 0+100x30 }
    promql_expr_test:
      - <<: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="EventsDropped",job="dropping"}', value: 1 }
          - { labels: '{alertname="EventsDropped",job="dropping-at-start"}', value: 1 }
          - { labels: '{alertname="InputStopped",job="all"}', value: 1 }
          - { labels: '{alertname="ShardStalled",job="one-partition"}', value: 1 }
