# quesift's settings, each at its default. Use them with --config config.yaml.
# To change one, remove the # in front of it. docs/settings.md says how the environment
# and --set override this file. Give secrets through the environment or a _file setting.

## How to reach the cluster, and what delivery promises.
kafka:
  ## Brokers to contact first: `host:port`, as a list or separated by commas.
  bootstrap_servers: localhost:9092

  ## Replicas with one group id share the partitions. Default: `quesift.<first input topic>`.
  # group_id: null

  ## `librdkafka` is faster than `kafka-python`, but cannot log in with MSK IAM.
  # client: kafka-python

  ## `at_least_once`, or `exactly_once` to write everything in Kafka transactions.
  # delivery: at_least_once

  ## The codec for what is published. Default: `lz4`, or `none` on Azure Event Hubs. One of `none`,
  ## `gzip`, `snappy`, `lz4`, `zstd`.
  # compression: null

  ## For kafka-python: a Kafka version to speak, such as `2.3`, if asking the broker fails.
  # broker_version: null

  ## How long the broker gathers a slow input. A longer wait delays results, and saves CPU. From
  ## 0.001 to 0.5 seconds.
  # fetch_wait: 75ms

  ## How long to wait for a broker's answer before calling it unreachable. From 1 to 300 seconds.
  # timeout: 30s

  ## How long a silent replica keeps its partitions. Brokers usually ask for at least 6s. From 1 to
  ## 1,800 seconds.
  # session_timeout: 45s

  ## How long a replica whose loop hangs keeps its partitions. At least `session_timeout`. From 1
  ## to 86,400 seconds.
  # max_poll_interval: 2m

  ## How long a dead replica's open transaction holds back readers of the results. From 1 to 900
  ## seconds.
  # transaction_timeout: 60s

  ## Default: TLS if any `tls_` or `sasl_` setting is given, with SASL if a mechanism is. One of
  ## `PLAINTEXT`, `SSL`, `SASL_PLAINTEXT`, `SASL_SSL`.
  # security_protocol: null

  ## PEM certificates of the authorities that vouch for the brokers. Default: the system's.
  # tls_ca_file: null

  ## This client's PEM certificate, for mutual TLS.
  # tls_cert_file: null

  ## The PEM private key of `tls_cert_file`.
  # tls_key_file: null

  ## Decrypts `tls_key_file`.
  # tls_key_password: null

  ## A file that holds `tls_key_password`.
  # tls_key_password_file: null

  ## Whether a broker's certificate must name its host. The certificate is always verified.
  # tls_check_hostname: true

  ## How to log in. One of `PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512`, `OAUTHBEARER`, `AWS_MSK_IAM`.
  # sasl_mechanism: null

  ## The user for PLAIN and SCRAM; the OAuth client id with `oauth_token_url`.
  # sasl_username: null

  ## That user's password or client secret.
  # sasl_password: null

  ## A file that holds `sasl_password`.
  # sasl_password_file: null

  ## For OAUTHBEARER: a file that holds the token. It is read again as the token ages.
  # oauth_token_file: null

  ## For OAUTHBEARER: an HTTPS endpoint that grants tokens for client credentials.
  # oauth_token_url: null

  ## The scope to ask `oauth_token_url` for.
  # oauth_scope: null

  ## For OAUTHBEARER: further pairs that the broker asks for, such as `logicalCluster`.
  # sasl_extensions: {}

## Which records to read, and how they become features.
input:
  ## Topics to read.
  topics: [features]

  ## Where a new consumer group begins. One of `earliest`, `latest`.
  # start: earliest

  ## `auto` reads JSON, metrics and Schema Registry records. `float32` reads bare vectors.
  # format: auto

  ## `auto` chooses from the warm-up records. Or a list of dotted paths, which may hold arrays.
  features: auto

  ## The length of every vector, so that even a first record of another length is rejected. When
  ## null, the warm-up records show it.
  # vector_length: null

  ## Paths that are never features, with all beneath them. `*` matches any characters.
  # exclude: []

  ## A path, a list of paths, or `$key` for the Kafka key: one model for each value.
  # entity: null

  ## Joins an entity's metrics, or sums up its events, into a row for each span. Such as `1m`. From
  ## 1 to 604,800.
  # bucket: null

  ## How long a span stays open for late records. When null, one bucket, but from 15s to 5m.
  # grace: null

  ## Tags of metrics to leave out of features' names. Series that differ only there are merged.
  # ignore_tags: []

  ## With `bucket`, the percentiles to score for each number of events and each histogram.
  # percentiles: [99]

  ## With `bucket`, the numbers of events whose sum is scored too.
  # sums: []

  ## With `bucket`, new features, each one divided by another: `{size: [bytes.sum, count]}`.
  # ratios: {}

  ## What `run` does when the records of an entity keep going to different partitions. One of
  ## `stop`, `warn`.
  # if_spread: stop

  ## Most models for one partition. Past it, a newcomer must earn the place of a silent one. From 1
  ## to 1,000,000.
  # max_entities: 10000

  ## A path that holds an epoch number or ISO 8601 text. Kafka's record time when null.
  # timestamp: null

  ## The unit of an epoch number. `auto` tells by its size, which is right from 1974 on. One of
  ## `auto`, `s`, `ms`, `us`, `ns`.
  # timestamp_unit: auto

  ## The zone of seasons, and of times written without one. Such as `Europe/Paris`.
  # timezone: UTC

  ## Paths, each with a value or a list of values. A record that differs at any is skipped.
  # filter: {}

  ## Paths whose values are copied to the result.
  # copy_fields: []

  ## Features that only ever add up. Their rate a second is scored. A reset counts as missing.
  # counters: []

  ## Features to score on a logarithmic scale. Zero and negative values are allowed.
  # log: []

  ## Features whose values are names, not amounts. A value not seen before counts as odd.
  # categories: []

  ## No longer needed: models learn daily and weekly seasons by themselves.
  # time_of_day: false

  ## Also score the numbers from this many records back: `[1, 2, 12]`, or 3 for 1 to 3.
  # lags: []

  ## What to do with a record that lacks some features. One that lacks all is always rejected. One
  ## of `impute`, `reject`.
  # missing: impute

  ## A larger record is rejected unread.
  # max_record_bytes: 4194304

  ## A record with objects and arrays nested deeper than this is rejected. From 1 to 100.
  # max_depth: 32

  ## The most numbers that a record may bring as features.
  # max_features: 8192

  ## The Schema Registry, for Avro, Protobuf and JSON Schema records.
  registry:
    ## Such as `https://registry:8081`. It needs the `registry` extra.
    # url: null

    ## For basic authentication. On Confluent Cloud, the API key.
    # username: null

    ## Best given as `QUESIFT_INPUT__REGISTRY__PASSWORD`, or through `password_file`.
    # password: null

    ## A file that holds the password. It is read again after the registry refuses a request.
    # password_file: null

    ## The authorities to trust, in PEM, in place of the usual ones.
    # ca_file: null

    ## A client certificate in PEM, for mutual TLS.
    # certificate_file: null

    ## The unencrypted key of that certificate, in PEM.
    # key_file: null

    ## How long to wait for one answer.
    # timeout: 5.0

## Where results go, and which of them count as anomalies and incidents.
output:
  ## Where results go. Default: `<first input topic>.scores`.
  # topic: null

  ## Where rejected records go. Default: `<first input topic>.rejected`.
  # dead_letter_topic: null

  ## Where to publish an event when an incident opens or closes.
  # incident_topic: null

  ## The most incidents that one model should open in a week of normal traffic. At most 10,000.
  # false_incidents_per_week: 0.25

  ## Open an incident at this many anomalies in close succession, rather than on evidence. From 1
  ## to 1,000,000.
  # incident_min_anomalies: null

  ## Close an incident after this many records with no anomaly, rather than on recovery. From 1 to
  ## 1,000,000,000.
  # incident_calm_records: null

  ## An anomaly incident closes when its entity has sent nothing for this long. At most
  ## 1,000,000,000 seconds.
  # incident_silence: 1h

  ## The shortest gap that opens a silence incident. `never` turns those off.
  # silence_after: 1m

  ## A silence incident closes after this long, and its entity is taken to be retired. At most
  ## 1,000,000,000 seconds.
  # silence_retire: 1d

  ## Most features named in one explanation. From 1 to 32.
  # explain: 3

  ## Give every numeric feature's value, expected value and normal range in every result.
  # ranges: false

  ## Which changes matter, such as `[{feature: latency_ms, direction: above}]`.
  # rules: []

  ## An incident whose records are older than this pages nobody.
  # alert_max_delay: 12h

  ## Such as `http://alertmanager:9093`. For a cluster, a list of every member.
  # alertmanager_url: null

  ## Labels to add to every alert, such as `{team: storage, severity: critical}`.
  # alertmanager_labels: {}

  ## For basic authentication, with `alertmanager_password_file`.
  # alertmanager_username: null

  ## A file that holds the password. Like the files below, it may be replaced while running.
  # alertmanager_password_file: null

  ## A file that holds a bearer token.
  # alertmanager_token_file: null

  ## The authorities to trust, in PEM, in place of the usual ones.
  # alertmanager_ca_file: null

  ## A client certificate in PEM, for mutual TLS.
  # alertmanager_certificate_file: null

  ## The unencrypted key of that certificate, in PEM.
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
  ## Without saved state, every restart and every move of a partition starts a new warm-up.
  # enabled: true

  ## The compacted topic for the models, raw features included. Default: `<group id>.state`.
  # topic: null

  ## Time between commits. Default: 5s, or 1s with `exactly_once`, whose results wait for one. At
  ## most 3,600.
  # checkpoint_interval: null

  ## The most that one replica's models may take, such as `2GB`. Past it, new entities get no
  ## model. Default: 70% of what the container, unit or machine allows beyond 512 MiB.
  # max_memory: null

  ## What to do with saved state that is damaged, of a newer format, or for other settings. One of
  ## `stop`, `discard`.
  # if_unusable: stop

  ## A file from `quesift score --save-baseline` that new models start from.
  # baseline: null

## How `quesift accept`, `mute`, `unmute` and `reset` reach the daemon.
commands:
  ## Whether the daemon takes commands. `quesift inspect` works either way.
  # enabled: true

  ## The topic for commands and their receipts. Default: `<group id>.operator-commands`.
  # topic: null

## Planned times with no incident and nothing learned. They go by the records' own times.
maintenance:
  ## A list of `cron` or `start`, each with a `duration` and perhaps `entities`.
  # windows: []

  ## Whole days on which every entity is muted: `2026-04-03`, or `12-25` for every year.
  # holidays: []

  ## The zone of these times and days. Default: `input.timezone`.
  # timezone: null

## The HTTP endpoints for Prometheus and for health probes.
metrics:
  ## Where to serve /metrics, /healthz and /readyz. Port 0 takes any free one; null is off.
  # listen: 127.0.0.1:9108

  ## How many entities to show in /metrics, with their names and values, which may be private. From
  ## 0 to 1,000.
  # top_entities: 0

  ## How many features of each such entity to show, with their normal ranges. From 0 to 50.
  # top_features: 8

  ## /healthz fails when the main loop has hung for this long.
  # liveness_timeout: 2m

## What goes to standard error.
log:
  ## The least severe of quesift's own messages to show. One of `debug`, `info`, `warning`,
  ## `error`.
  # level: info

  ## `plain` for people, or `json` for one object a line.
  # format: plain

  ## Name entities in logs. Keys may be private. Default: on if `metrics.top_entities` is.
  # entity_names: null
