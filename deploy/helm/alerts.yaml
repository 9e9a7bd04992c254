# Prometheus rules, for any job with "quesift" in its name. The Helm chart narrows that selector to
# its own release, so every series here must carry it.
groups:
  - name: quesift-traffic
    rules:
      - alert: QuesiftIncident
        # One that quesift sends to Alertmanager itself has the state "sent", and is left out. The
        # window carries it across a restart. The second half serves a scrape that drops
        # quesift_incident, whose labels come from the data.
        expr: |
          max by (job, topic, kind, entity, feature) (
            max_over_time(quesift_incident{job=~".*quesift.*", state="firing"}[3m])
          )
          or on (job, topic) (
            sum by (job, topic) (quesift_open_incidents{job=~".*quesift.*"}) > 0
            unless on (job, topic) quesift_incident{job=~".*quesift.*"}
          )
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: An incident is open.
          description: >-
            {{ or $labels.entity "An entity" }} on {{ $labels.topic }}
            {{ if eq $labels.kind "silence" }}has stopped sending{{ else }}has unusual {{ or $labels.feature "records" }}{{ end }}.
          runbook_url: docs/runbook.md#quesiftincident

      - alert: QuesiftAnomalySurge
        # The last clause keeps a few false alarms on a slow topic from counting as a surge.
        expr: |
          sum by (job, topic) (rate(quesift_anomalies_total{job=~".*quesift.*"}[5m]))
            / sum by (job, topic) (rate(quesift_records_total{job=~".*quesift.*", status="scored"}[5m]))
            > on (job) group_left ()
              clamp_max(10 * max by (job) (quesift_false_alarm_ratio{job=~".*quesift.*"}), 0.75)
          and sum by (job, topic) (increase(quesift_anomalies_total{job=~".*quesift.*"}[5m])) >= 10
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Far more records are flagged than chance explains.
          description: "{{ $value | humanizePercentage }} of {{ $labels.topic }} is flagged."
          runbook_url: docs/runbook.md#quesiftanomalysurge

      - alert: QuesiftForeignMajority
        expr: |
          max by (job, topic) (quesift_foreign_ratio{job=~".*quesift.*"}) > 0.5
          and sum by (job, topic) (rate(quesift_anomalies_total{job=~".*quesift.*"}[5m])) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: An incident is most of a model's traffic.
          description: "{{ $value | humanizePercentage }} of one model's records on {{ $labels.topic }} are foreign."
          runbook_url: docs/runbook.md#quesiftforeignmajority

      - alert: QuesiftNewNormalAdopted
        expr: sum by (job, topic) (increase(quesift_adoptions_total{job=~".*quesift.*"}[30m])) > 0
        for: 1m
        labels:
          severity: info
        annotations:
          summary: A lasting change is now treated as normal.
          description: "A model on {{ $labels.topic }} has stopped flagging a change that has not gone away."
          runbook_url: docs/runbook.md#quesiftnewnormaladopted

      - alert: QuesiftRejections
        expr: |
          sum by (job, topic) (rate(quesift_records_total{job=~".*quesift.*", status="rejected"}[5m]))
            / sum by (job, topic) (rate(quesift_records_total{job=~".*quesift.*"}[5m])) > 0.01
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Records are going to the dead-letter topic.
          description: "{{ $value | humanizePercentage }} of {{ $labels.topic }} is rejected."
          runbook_url: docs/runbook.md#quesiftrejections

      - alert: QuesiftMemoryUsedUp
        expr: sum by (job, topic) (rate(quesift_memory_refused_records_total{job=~".*quesift.*"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Some entities are not watched.
          description: Entities of {{ $labels.topic }} have no model, for lack of memory.
          runbook_url: docs/runbook.md#quesiftmemoryusedup

  - name: quesift-daemon
    rules:
      - alert: QuesiftDown
        expr: up{job=~".*quesift.*"} == 0 or absent(up{job=~".*quesift.*"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus cannot reach quesift.
          description: '{{ or $labels.instance "Every replica" }} is down or cannot be scraped.'
          runbook_url: docs/runbook.md#quesiftdown

      - alert: QuesiftStalled
        expr: |
          min by (job, instance) (quesift_ready{job=~".*quesift.*"}) == 0
          or (
            sum by (job, instance) (quesift_lag_records{job=~".*quesift.*"}) > 0
            and sum by (job, instance) (rate(quesift_records_total{job=~".*quesift.*"}[5m])) == 0
          )
          or (
            min by (job, instance) (quesift_ready{job=~".*quesift.*"})
            unless on (job) quesift_models{job=~".*quesift.*"}
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A replica is running but not scoring.
          description: "{{ $labels.instance }} is not ready, reads nothing while records wait, or its group owns no partition."
          runbook_url: docs/runbook.md#quesiftstalled

      - alert: QuesiftLagging
        expr: |
          sum by (job, instance) (quesift_lag_records{job=~".*quesift.*"})
            / (sum by (job, instance) (rate(quesift_records_total{job=~".*quesift.*"}[5m])) > 0) > 300
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Scores are late.
          description: "{{ $labels.instance }} has {{ $value | humanizeDuration }} of work waiting."
          runbook_url: docs/runbook.md#quesiftlagging

      - alert: QuesiftStuckInWarmup
        expr: |
          sum by (job, topic) (rate(quesift_records_total{job=~".*quesift.*", status="warming_up"}[30m]))
            > sum by (job, topic) (rate(quesift_records_total{job=~".*quesift.*", status="scored"}[30m]))
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Most records get no score.
          description: "Most of {{ $labels.topic }} has gone to models in warm-up for an hour."
          runbook_url: docs/runbook.md#quesiftstuckinwarmup

      - alert: QuesiftCheckpointsFailing
        expr: |
          sum by (job, instance) (increase(quesift_checkpoint_failures_total{job=~".*quesift.*"}[10m])) > 0
          and sum by (job, instance) (increase(quesift_checkpoint_duration_seconds_count{job=~".*quesift.*"}[10m])) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No progress is being committed.
          description: "Every checkpoint of {{ $labels.instance }} has failed for ten minutes."
          runbook_url: docs/runbook.md#quesiftcheckpointsfailing

      - alert: QuesiftAlertsUndelivered
        expr: max by (job, instance) (quesift_alertmanagers_failing{job=~".*quesift.*"}) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Incidents are not reaching Alertmanager.
          description: "{{ $labels.instance }} cannot send to output.alertmanager_url."
          runbook_url: docs/runbook.md#quesiftalertsundelivered

      - alert: QuesiftInputLost
        # A reset usually comes at start-up, before the first scrape, where increase() sees none.
        expr: |
          sum by (job, topic) (
            increase(quesift_offset_resets_total{job=~".*quesift.*"}[30m]) > 0
            or (
              quesift_offset_resets_total{job=~".*quesift.*"} > 0
              unless quesift_offset_resets_total{job=~".*quesift.*"} offset 30m
            )
          )
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Kafka deleted records before they were scored.
          description: "The next offset of {{ $labels.topic }} was gone, so reading resumed at the earliest."
          runbook_url: docs/runbook.md#quesiftinputlost
