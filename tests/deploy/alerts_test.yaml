# For `promtool test rules`. Samples are a minute apart.
rule_files: [../../deploy/helm/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: nothing fires for busy, slow, idle or recovering traffic
    interval: 1m
    input_series:
      - {series: 'up{job="quesift", instance="a"}', values: 1x30 0 0 1x100}
      - {series: 'up{job="other", instance="z"}', values: 0x130}
      - {series: 'quesift_ready{job="quesift", instance="a"}', values: 1x30 0 0 1x100}
      - {series: 'quesift_false_alarm_ratio{job="quesift", instance="a"}', values: 0.001x130}
      - {series: 'quesift_records_total{job="quesift", instance="a", topic="busy", status="scored"}', values: 0+60000x130}
      - {series: 'quesift_records_total{job="quesift", instance="a", topic="busy", status="rejected"}', values: 0+60x130}
      - {series: 'quesift_records_total{job="quesift", instance="a", topic="busy", status="warming_up"}', values: 0+6000x130}
      - {series: 'quesift_anomalies_total{job="quesift", instance="a", topic="busy"}', values: 0+120x130}
      - {series: 'quesift_lag_records{job="quesift", instance="a", topic="busy"}', values: 5000x130}
      - {series: 'quesift_foreign_ratio{job="quesift", instance="a", topic="busy"}', values: 0.2x130}
      - {series: 'quesift_adoptions_total{job="quesift", instance="a", topic="busy"}', values: 0x130}
      - {series: 'quesift_offset_resets_total{job="quesift", instance="a", topic="busy"}', values: 0x130}
      - {series: 'quesift_checkpoint_failures_total{job="quesift", instance="a"}', values: 0+1x130}
      - {series: 'quesift_checkpoint_duration_seconds_count{job="quesift", instance="a"}', values: 0+11x130}
      # A replica that stands by, since another has the partitions.
      - {series: 'quesift_models{job="quesift", instance="a", topic="busy"}', values: 1x130}
      - {series: 'quesift_ready{job="quesift", instance="spare"}', values: 1x130}
      # One false alarm is a large share of a slow topic.
      - {series: 'quesift_records_total{job="quesift", instance="a", topic="slow", status="scored"}', values: 0+2x130}
      - {series: 'quesift_anomalies_total{job="quesift", instance="a", topic="slow"}', values: 0x30 1x100}
      # An idle replica, whose last records were foreign.
      - {series: 'quesift_records_total{job="quesift", instance="b", topic="idle", status="scored"}', values: 9x130}
      - {series: 'quesift_records_total{job="quesift", instance="b", topic="idle", status="warming_up"}', values: 400x130}
      - {series: 'quesift_anomalies_total{job="quesift", instance="b", topic="idle"}', values: 9x130}
      - {series: 'quesift_foreign_ratio{job="quesift", instance="b", topic="idle"}', values: 0.9x130}
      - {series: 'quesift_lag_records{job="quesift", instance="b", topic="idle"}', values: 0x130}
      # An incident in a backlog, and one that quesift has sent to Alertmanager itself.
      - {series: 'quesift_open_incidents{job="quesift", instance="a", topic="busy"}', values: 2x130}
      - {series: 'quesift_incident{job="quesift", instance="a", topic="busy", state="sent", kind="anomaly"}', values: 1x130}
      - {series: 'quesift_incident{job="quesift", instance="a", topic="busy", state="withheld", kind="anomaly"}', values: 1x130}
      - {series: 'quesift_alertmanagers_failing{job="quesift", instance="a"}', values: 0x30 1 1 0x100}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 2h, exp_samples: []}

  - name: open incidents fire with no records at all, and go on across a change of replica
    interval: 1m
    input_series:
      - {series: 'quesift_incident{job="quesift", instance="a", topic="t", state="firing", kind="anomaly", entity="web-3", feature="cpu"}', values: 1x10 stale}
      - {series: 'quesift_incident{job="quesift", instance="b", topic="t", state="firing", kind="anomaly", entity="web-3", feature="cpu"}', values: _x12 1x10 stale}
      - {series: 'quesift_incident{job="quesift", instance="b", topic="t", state="firing", kind="silence"}', values: 2x22 stale}
      - {series: 'quesift_open_incidents{job="quesift", instance="b", topic="t"}', values: 3x22 0x10}
      - {series: 'quesift_open_incidents{job="quesift", instance="b", topic="counted"}', values: 1x22 0x10}
      - {series: 'quesift_alertmanagers_failing{job="quesift", instance="b"}', values: 1x30}
    alert_rule_test:
      - alertname: QuesiftIncident
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: quesift, topic: t, kind: anomaly, entity: web-3, feature: cpu, severity: warning}
            exp_annotations:
              summary: An incident is open.
              description: web-3 on t has unusual cpu.
              runbook_url: docs/runbook.md#quesiftincident
          - exp_labels: {job: quesift, topic: t, kind: silence, severity: warning}
            exp_annotations:
              summary: An incident is open.
              description: An entity on t has stopped sending.
              runbook_url: docs/runbook.md#quesiftincident
          - exp_labels: {job: quesift, topic: counted, severity: warning}
            exp_annotations:
              summary: An incident is open.
              description: An entity on counted has unusual records.
              runbook_url: docs/runbook.md#quesiftincident
      - {alertname: QuesiftIncident, eval_time: 27m, exp_alerts: []}
      - alertname: QuesiftAlertsUndelivered
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: quesift, instance: b, severity: critical}
            exp_annotations:
              summary: Incidents are not reaching Alertmanager.
              description: b cannot send to output.alertmanager_url.
              runbook_url: docs/runbook.md#quesiftalertsundelivered

  - name: a flood, which is then adopted
    interval: 1m
    input_series:
      - {series: 'quesift_false_alarm_ratio{job="quesift", instance="a"}', values: 0.001x80}
      - {series: 'quesift_records_total{job="quesift", instance="a", topic="t", status="scored"}', values: 0+1000x80}
      - {series: 'quesift_anomalies_total{job="quesift", instance="a", topic="t"}', values: 0x10 800+800x14 12000x55}
      - {series: 'quesift_foreign_ratio{job="quesift", instance="a", topic="t", partition="0"}', values: 0x10 0.8x14 0x55}
      - {series: 'quesift_foreign_ratio{job="quesift", instance="a", topic="t", partition="1"}', values: 0x80}
      - {series: 'quesift_adoptions_total{job="quesift", instance="a", topic="t"}', values: 0x25 1x55}
    alert_rule_test:
      - alertname: QuesiftAnomalySurge
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: quesift, topic: t, severity: warning}
            exp_annotations:
              summary: Far more records are flagged than chance explains.
              description: 80% of t is flagged.
              runbook_url: docs/runbook.md#quesiftanomalysurge
      - alertname: QuesiftForeignMajority
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: quesift, topic: t, severity: critical}
            exp_annotations:
              summary: An incident is most of a model's traffic.
              description: 80% of one model's records on t are foreign.
              runbook_url: docs/runbook.md#quesiftforeignmajority
      - alertname: QuesiftNewNormalAdopted
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: quesift, topic: t, severity: info}
            exp_annotations:
              summary: A lasting change is now treated as normal.
              description: A model on t has stopped flagging a change that has not gone away.
              runbook_url: docs/runbook.md#quesiftnewnormaladopted
      - {alertname: QuesiftAnomalySurge, eval_time: 35m}
      - {alertname: QuesiftForeignMajority, eval_time: 35m}
      - {alertname: QuesiftNewNormalAdopted, eval_time: 60m}

  - name: bad records, and entities that never finish their warm-up
    interval: 1m
    input_series:
      - {series: 'quesift_records_total{job="quesift", instance="a", topic="t", status="scored"}', values: 0+15x80}
      - {series: 'quesift_records_total{job="quesift", instance="a", topic="t", status="warming_up"}', values: 0+80x80}
      - {series: 'quesift_records_total{job="quesift", instance="a", topic="t", status="rejected"}', values: 0+5x80}
      - {series: 'quesift_memory_refused_records_total{job="quesift", instance="a", topic="t"}', values: 0x30 1+1x50}
    alert_rule_test:
      - {alertname: QuesiftMemoryUsedUp, eval_time: 40m}
      - alertname: QuesiftMemoryUsedUp
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quesift, topic: t, severity: warning}
            exp_annotations:
              summary: Some entities are not watched.
              description: Entities of t have no model, for lack of memory.
              runbook_url: docs/runbook.md#quesiftmemoryusedup
      - alertname: QuesiftRejections
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: quesift, topic: t, severity: warning}
            exp_annotations:
              summary: Records are going to the dead-letter topic.
              description: 5% of t is rejected.
              runbook_url: docs/runbook.md#quesiftrejections
      - {alertname: QuesiftStuckInWarmup, eval_time: 50m}
      - alertname: QuesiftStuckInWarmup
        eval_time: 70m
        exp_alerts:
          - exp_labels: {job: quesift, topic: t, severity: warning}
            exp_annotations:
              summary: Most records get no score.
              description: Most of t has gone to models in warm-up for an hour.
              runbook_url: docs/runbook.md#quesiftstuckinwarmup

  - name: replicas that are not ready, stuck, outside their group, slow and unable to commit
    interval: 1m
    input_series:
      - {series: 'quesift_ready{job="quesift", instance="waiting"}', values: 0x30}
      - {series: 'quesift_ready{job="quesift", instance="stuck"}', values: 1x30}
      - {series: 'quesift_ready{job="quesift-2", instance="outside"}', values: 1x30}
      - {series: 'quesift_models{job="quesift", instance="stuck"}', values: 1x30}
      - {series: 'quesift_lag_records{job="quesift", instance="stuck"}', values: 1+9x30}
      - {series: 'quesift_records_total{job="quesift", instance="stuck"}', values: 7x30}
      - {series: 'quesift_lag_records{job="quesift", instance="slow"}', values: 60000x30}
      - {series: 'quesift_records_total{job="quesift", instance="slow"}', values: 0+6000x30}
      - {series: 'quesift_checkpoint_failures_total{job="quesift", instance="slow"}', values: 0+5x30}
      - {series: 'quesift_checkpoint_duration_seconds_count{job="quesift", instance="slow"}', values: 3x30}
    alert_rule_test:
      - alertname: QuesiftStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: quesift, instance: waiting, severity: critical}
            exp_annotations:
              <<: &stalled {summary: A replica is running but not scoring., runbook_url: "docs/runbook.md#quesiftstalled"}
              description: waiting is not ready, reads nothing while records wait, or its group owns no partition.
          - exp_labels: {job: quesift, instance: stuck, severity: critical}
            exp_annotations:
              <<: *stalled
              description: stuck is not ready, reads nothing while records wait, or its group owns no partition.
          - exp_labels: {job: quesift-2, instance: outside, severity: critical}
            exp_annotations:
              <<: *stalled
              description: outside is not ready, reads nothing while records wait, or its group owns no partition.
      - alertname: QuesiftLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: quesift, instance: slow, severity: warning}
            exp_annotations:
              summary: Scores are late.
              description: slow has 10m 0s of work waiting.
              runbook_url: docs/runbook.md#quesiftlagging
      - alertname: QuesiftCheckpointsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: quesift, instance: slow, severity: critical}
            exp_annotations:
              summary: No progress is being committed.
              description: Every checkpoint of slow has failed for ten minutes.
              runbook_url: docs/runbook.md#quesiftcheckpointsfailing

  - name: a replica that is down, and then gone
    interval: 1m
    input_series:
      - {series: 'up{job="quesift", instance="a"}', values: 1 0x10 stale}
    alert_rule_test:
      - alertname: QuesiftDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: quesift, instance: a, severity: critical}
            exp_annotations:
              <<: &down {summary: Prometheus cannot reach quesift., runbook_url: "docs/runbook.md#quesiftdown"}
              description: a is down or cannot be scraped.
      - alertname: QuesiftDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              <<: *down
              description: Every replica is down or cannot be scraped.

  - name: an offset reset before the first scrape, and one later
    interval: 1m
    input_series:
      - {series: 'quesift_offset_resets_total{job="quesift", instance="a", topic="t"}', values: 1x60 2x20}
    alert_rule_test:
      - alertname: QuesiftInputLost
        eval_time: 5m
        exp_alerts: &lost
          - exp_labels: {job: quesift, topic: t, severity: warning}
            exp_annotations:
              summary: Kafka deleted records before they were scored.
              description: The next offset of t was gone, so reading resumed at the earliest.
              runbook_url: docs/runbook.md#quesiftinputlost
      - {alertname: QuesiftInputLost, eval_time: 45m}
      - {alertname: QuesiftInputLost, eval_time: 65m, exp_alerts: *lost}
