# quesift's settings, each at its default. Use them with --config config.yaml.
# To change one, remove the # in front of it. docs/settings.md says how the environment
# and --set override this file. Give secrets through the environment or a _file setting.

## How to reach the cluster, and what delivery promises.
kafka:
  ## `host:port`, as a list or separated by commas.
  bootstrap_servers: localhost:9092

  ## Replicas with one group id share the partitions. Default: `quesift.<first input topic>`.
  # group_id: null

  ## `librdkafka` is faster than `kafka-python`, but lacks MSK IAM.
  # client: kafka-python

  ## `at_least_once`, or `exactly_once` by Kafka transactions.
  # delivery: at_least_once

  ## Default: `lz4`, or `none` on Azure Event Hubs. Also `gzip`, `snappy` or `zstd`.
  # compression: null

  ## For kafka-python, such as `2.3`, if asking the broker fails.
  # broker_version: null

  ## How long the broker gathers a slow input. Longer saves CPU. From 0.001 to 0.5 seconds.
  # fetch_wait: 75ms

  ## How long to wait for a broker. From 1 to 300 seconds.
  # timeout: 30s

  ## How long a silent replica keeps its partitions. Usually at least 6s. From 1 to 1,800 seconds.
  # session_timeout: 45s

  ## How long a hung replica keeps them. At least `session_timeout`. From 1 to 86,400 seconds.
  # max_poll_interval: 2m

  ## How long a dead replica's transaction holds back readers. From 1 to 900 seconds.
  # transaction_timeout: 60s

  ## By default the `tls_` and `sasl_` settings decide. One of `PLAINTEXT`, `SSL`,
  ## `SASL_PLAINTEXT`, `SASL_SSL`.
  # security_protocol: null

  ## The authorities to trust, in PEM. Default: the system's.
  # tls_ca_file: null

  ## This client's PEM certificate, for mutual TLS.
  # tls_cert_file: null

  ## Its private key.
  # tls_key_file: null

  ## Decrypts that key.
  # tls_key_password: null

  ## Holds that password.
  # tls_key_password_file: null

  ## Whether a broker's certificate, which is always verified, must name its host.
  # tls_check_hostname: true

  ## How to log in. One of `PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512`, `OAUTHBEARER`, `AWS_MSK_IAM`.
  # sasl_mechanism: null

  ## The user, or the OAuth client id.
  # sasl_username: null

  ## The password, or the client secret.
  # sasl_password: null

  ## Holds that password.
  # sasl_password_file: null

  ## Holds an OAUTHBEARER token. It is reread as the token ages.
  # oauth_token_file: null

  ## Or an HTTPS endpoint that grants tokens for client credentials.
  # oauth_token_url: null

  ## The scope to ask it for.
  # oauth_scope: null

  ## Further OAUTHBEARER pairs, such as `logicalCluster`.
  # sasl_extensions: {}

## Which records to read, and how they become features.
input:
  ## Topics to read.
  topics: [features]

  ## A new consumer group begins at the `earliest` or `latest` record.
  # start: earliest

  ## `auto` reads JSON, metrics and Schema Registry records. `float32` reads bare vectors.
  # format: auto

  ## Dotted paths, which may hold arrays. `auto` chooses them.
  features: auto

  ## Rejects vectors of any other length. Default: the warm-up's.
  # vector_length: null

  ## Paths that are never features.
  # exclude: []

  ## A path, a list of paths, or `$key` for the Kafka key: one model for each value.
  # entity: null

  ## Joins an entity's records into a row for each span, such as `1m`. From 1 to 604,800.
  # bucket: null

  ## How long a span waits for late records. Default: one bucket, within 15s to 5m.
  # grace: null

  ## Merges series that differ only in these tags.
  # ignore_tags: []

  ## With `bucket`, scored for events' numbers and for histograms.
  # percentiles: [99]

  ## With `bucket`, events' numbers whose sum is scored too.
  # sums: []

  ## With `bucket`, one feature over another: `{size: [bytes.sum, count]}`.
  # ratios: {}

  ## Whether to `stop` or `warn` if entities are spread over partitions.
  # if_spread: stop

  ## Most models for one partition. From 1 to 1,000,000.
  # max_entities: 10000

  ## A path to an epoch number or ISO 8601 text. Default: Kafka's time.
  # timestamp: null

  ## `s`, `ms`, `us` or `ns`. `auto` goes by size, which works from 1974 on.
  # timestamp_unit: auto

  ## For seasons, and times without a zone. Such as `Europe/Paris`.
  # timezone: UTC

  ## Paths, each with one value or a list. Other records are skipped.
  # filter: {}

  ## Paths to copy to the result.
  # copy_fields: []

  ## Features to score by their rise a second. A reset counts as missing.
  # counters: []

  ## Features to score on a logarithmic scale, which allows zero and below.
  # log: []

  ## Features whose values are names, not amounts.
  # categories: []

  ## Does nothing: seasons are learned unaided.
  # time_of_day: false

  ## Also score the numbers from this many records back: `[1, 2, 12]`, or 3 for 1 to 3.
  # lags: []

  ## `impute` or `reject` a record that lacks some features.
  # missing: impute

  ## A larger record is rejected unread.
  # max_record_bytes: 4194304

  ## A record nested deeper is rejected. From 1 to 100.
  # max_depth: 32

  ## The most features in a record.
  # max_features: 8192

  ## The Schema Registry, for Avro, Protobuf and JSON Schema records.
  registry:
    ## Such as `https://registry:8081`.
    # url: null

    ## For basic authentication. On Confluent Cloud, the API key.
    # username: null

    ## Or set `QUESIFT_INPUT__REGISTRY__PASSWORD`.
    # password: null

    ## Holds the password. It is reread after a refusal.
    # password_file: null

    ## The authorities to trust, in PEM.
    # ca_file: null

    ## A PEM certificate, for mutual TLS.
    # certificate_file: null

    ## Its unencrypted key.
    # key_file: null

    ## How long to wait for one answer.
    # timeout: 5.0

## Where results go, and which of them count as anomalies and incidents.
output:
  ## For results. Default: `<first input topic>.scores`.
  # topic: null

  ## For rejected records. Default: `<first input topic>.rejected`.
  # dead_letter_topic: null

  ## For incidents' opening and closing events.
  # incident_topic: null

  ## The most that one model should open on normal traffic. At most 10,000.
  # false_incidents_per_week: 0.25

  ## Open at this many flags in close succession, rather than on evidence. From 1 to 1,000,000.
  # incident_min_anomalies: null

  ## Close after this many unflagged records, rather than on recovery. From 1 to 1,000,000,000.
  # incident_calm_records: null

  ## An anomaly incident closes after this long without records. At most 1,000,000,000 seconds.
  # incident_silence: 1h

  ## The shortest gap that is a silence. Or `never`.
  # silence_after: 1m

  ## After this long, a silent entity is retired and its incident closes. At most 1,000,000,000
  ## seconds.
  # silence_retire: 1d

  ## Most features named in one explanation. From 1 to 32.
  # explain: 3

  ## Give every feature's normal range in every result.
  # ranges: false

  ## Which changes matter, such as `[{feature: latency_ms, direction: above}]`.
  # rules: []

  ## An incident whose records are older pages nobody.
  # alert_max_delay: 12h

  ## Such as `http://alertmanager:9093`. For a cluster, list every member.
  # alertmanager_url: null

  ## Labels to add to every alert.
  # alertmanager_labels: {}

  ## For basic authentication.
  # alertmanager_username: null

  ## Holds the password. This and the files below may be replaced while running.
  # alertmanager_password_file: null

  ## Holds a bearer token.
  # alertmanager_token_file: null

  ## The authorities to trust, in PEM.
  # alertmanager_ca_file: null

  ## A PEM certificate, for mutual TLS.
  # alertmanager_certificate_file: null

  ## Its unencrypted key.
  # alertmanager_key_file: null

## How each model learns and flags.
detector:
  ## How many normal records a model keeps as a sample. More cost memory: 12 bytes a feature. From
  ## 256 to 1,000,000.
  # window: 640

  ## How far back that sample reaches. A slow stream fills it over a longer time.
  # span: 4d

  ## Records a model reads before it gives scores. From 50 to 1,000,000.
  # warmup: 96

  ## Share of normal records to flag. It changes `anomaly` alone, never a score. From 1e-12 to 0.5.
  false_alarm_rate: 0.001

  ## The smallest share of traffic that a regime may be and still get on SIFT's list. From 0.01 to
  ## 0.5.
  # min_share: 0.1

  ## How long a change lasts before it is normal, once the old normal has gone. Or `never`.
  # adopt_after: 24h

  ## How long a new regime lasts before it is normal, while the old one goes on. Or `never`.
  # adopt_alongside_after: 24h

  ## Seeds every random choice. One seed always gives the same results.
  # seed: 0

## Where models are saved, and how often.
state:
  ## If false, every restart or rebalance starts a new warm-up.
  # enabled: true

  ## For the models. Default: `<group id>.state`.
  # topic: null

  ## Default: 5s, or 1s with `exactly_once`. At most 3,600.
  # checkpoint_interval: null

  ## For one replica's models, such as `2GB`. Default: 70% of what the container, unit or machine
  ## allows beyond 512 MiB.
  # max_memory: null

  ## `stop`, or `discard` state that is damaged, too new or for other settings.
  # if_unusable: stop

  ## A file of models that new entities start from.
  # baseline: null

## How `quesift accept`, `mute`, `unmute` and `reset` reach the daemon.
commands:
  ## `quesift inspect` works either way.
  # enabled: true

  ## For commands and receipts. Default: `<group id>.operator-commands`.
  # topic: null

## Planned times with no incident and nothing learned. They go by the records' own times.
maintenance:
  ## Times in which entities are muted.
  # windows: []

  ## Days on which every entity is muted: `2026-04-03`, or `12-25` yearly.
  # holidays: []

  ## Default: `input.timezone`.
  # timezone: null

## The HTTP endpoints for Prometheus and for health probes.
metrics:
  ## Where to serve /metrics, /healthz and /readyz. Port 0 takes any free one; null is off.
  # listen: 127.0.0.1:9108

  ## How many entities to show, with their names and values, which may be private. From 0 to 1,000.
  # top_entities: 0

  ## How many features of each to show. From 0 to 50.
  # top_features: 8

  ## /healthz fails when the main loop has hung for this long.
  # liveness_timeout: 2m

## What goes to standard error.
log:
  ## `debug`, `info`, `warning` or `error`.
  # level: info

  ## `plain` or `json`.
  # format: plain

  ## Name entities in logs. Keys may be private. Default: on if `metrics.top_entities` is.
  # entity_names: null
