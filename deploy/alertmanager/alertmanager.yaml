# One notification for each topic, however many of its entities are in trouble at once.
# To use it in your own Alertmanager, copy the inner routes and the inhibit rule.
route:
  receiver: on-call
  group_by: [alertname]
  routes:
    - matchers: ['alertname =~ "QuesiftAnomaly|QuesiftSilence|QuesiftIncident"']
      group_by: [topic]
      # Hosts report at different moments of a minute, so wait for them all.
      group_wait: 1m
      group_interval: 5m
    # These describe trouble that an incident has already paged for.
    - matchers: ['alertname =~ "QuesiftAnomalySurge|QuesiftForeignMajority|QuesiftNewNormalAdopted"']
      receiver: no-page

# Prometheus' rule stands in while quesift cannot reach Alertmanager, and overlaps when it can again.
inhibit_rules:
  - source_matchers: ['alertname =~ "QuesiftAnomaly|QuesiftSilence"']
    target_matchers: ['alertname = "QuesiftIncident"']
    equal: [topic]

receivers:
  # Add your pager here, such as `webhook_configs: [{url: "http://pager.example/hook"}]`.
  - name: on-call
  # Leave this empty, or send it to a chat channel.
  - name: no-page
