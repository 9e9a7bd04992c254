import json
import re

import pytest
import yaml

from quesift.cli.check import check
from quesift.errors import QuesiftError
from quesift.service.memory import default_limit
from tests.support import metrics
from tests.support.alertmanager import recorder
from tests.support.metrics import SHAPES
from tests.support.scoring import make_settings, reading, readings


def encoded(records):
    return [json.dumps(record).encode() for record in records]


def settings_for(kafka, topic, client="librdkafka", **sections):
    return make_settings(
        kafka={"bootstrap_servers": kafka.servers, "client": client},
        input={"topics": [topic], **sections.pop("input", {})},
        **sections,
    )


def test_it_shows_features_rejections_and_memory_and_changes_nothing(kafka, client, capsys):
    topic = kafka.topic(2)
    records = [{**record, "id": number} for number, record in enumerate(readings(1200))]
    kafka.produce(topic, [b"{", None, *encoded(records)])
    rules = [{"feature": "latncy", "direction": "above"}]
    settings = settings_for(kafka, topic, client, output={"rules": rules})
    check(settings)

    text = capsys.readouterr().out
    assert "Read 1,000 records: 998 usable, 1 skipped, 1 rejected" in text
    assert f"1 malformed, such as offset 0 of {topic}[0]" in text
    assert sorted(re.search(r"3 feature\(s\): (.*)", text)[1].split(", ")) == [
        "errors",
        "latency",
        "load",
    ]
    assert "Left out: id (" in text
    assert "'latncy' names no numeric feature" in text
    assert re.search(r"[\d,.]+ MB for all 2 partition", text)
    for created in (settings.output.topic, settings.output.dead_letter_topic, settings.state.topic):
        assert f"{created}, which `run` would create" in text
        assert kafka.partitions(created) == 0
    assert kafka.committed(settings.kafka.group_id, topic) is None
    assert "No problem found" not in text


def test_it_notices_an_entity_spread_over_partitions(kafka, capsys):
    topic = kafka.topic(2)
    for partition, host in enumerate("ab"):
        kafka.produce(topic, encoded(readings(30, host=host)), partition=partition)
    settings = settings_for(kafka, topic, input={"entity": "host"})
    check(settings)
    assert "for the 2 entities seen" in capsys.readouterr().out

    for turn in range(1, 5):
        kafka.produce(topic, encoded(readings(1, host="a")), partition=turn % 2)
    with pytest.raises(QuesiftError, match=r"1 of 2 entities .* such as 'a' in 0, 1"):
        check(settings)


def test_with_latest_it_reads_the_most_recent_records(kafka, capsys):
    topic = kafka.topic()
    kafka.produce(topic, [b"an older format"] * 1000 + encoded(readings(1000)))
    check(settings_for(kafka, topic, input={"start": "latest"}))
    assert "1,000 usable" in capsys.readouterr().out
    with pytest.raises(QuesiftError, match=r"None of the records .* could be scored"):
        check(settings_for(kafka, topic))


def test_an_empty_topic_passes_and_a_missing_one_fails(kafka, capsys):
    topic = kafka.topic()
    check(settings_for(kafka, topic))
    check(settings_for(kafka, topic, input={"bucket": "1m"}))
    assert "Found no records" in capsys.readouterr().out
    with pytest.raises(QuesiftError, match=f"{topic}-typo does not exist"):
        check(settings_for(kafka, f"{topic}-typo"))


def test_a_state_topic_that_would_lose_models_fails(kafka):
    with pytest.raises(QuesiftError, match=r"cleanup\.policy=delete"):
        check(settings_for(kafka, kafka.topic(), state={"topic": kafka.topic()}))


@pytest.mark.parametrize(
    ("record", "chosen", "cause"),
    [
        (b'{"id": 7}', {}, "No field is a feature"),
        (None, {}, "tombstones or deletes"),
        (b'{"a": 7}', {"filter": {"a": 8}}, "Check input.filter"),
    ],
)
def test_it_says_why_nothing_could_be_scored(kafka, record, chosen, cause):
    topic = kafka.topic()
    kafka.produce(topic, [record] * 20)
    with pytest.raises(QuesiftError, match=cause):
        check(settings_for(kafka, topic, input=chosen))


def test_it_warns_of_an_entity_that_never_repeats(kafka, capsys):
    topic = kafka.topic()
    kafka.produce(topic, encoded({"order": f"o{n}", "x": n / 7} for n in range(300)))
    check(settings_for(kafka, topic, input={"entity": "order"}))
    assert "Warning: no entity has a second record" in capsys.readouterr().out


def test_it_says_when_the_entities_do_not_fit_in_memory(kafka, capsys):
    topic = kafka.topic()
    kafka.produce(topic, encoded([reading(host=f"h{number % 300}") for number in range(900)]))
    check(settings_for(kafka, topic, input={"entity": "host"}, state={"max_memory": "2MB"}))
    text = capsys.readouterr().out
    room = int(re.search(r"2 MB by state.max_memory: room for (\d+) models", text)[1])
    assert f"one replica would give no model to {300 - room} of these" in text
    assert "No problem found" not in text
    advised = int(re.search(r"300 model.*give a replica (\d+) MB", text)[1])
    assert default_limit(advised * 10**6) >= 300 * 2e6 / (room + 1)


def printed_settings(text):
    return yaml.safe_load(re.search(r"(?m)^input:\n(  .*\n)+", text)[0])["input"]


@pytest.mark.parametrize("shape", ["line protocol", "Prometheus samples", "OTLP Protobuf"])
def test_for_metrics_it_fails_and_prints_settings_that_pass(kafka, capsys, shape):
    topic, (entity, write) = kafka.topic(), SHAPES[shape]
    given = metrics.readings(8, hosts=3, every=300)
    kafka.produce(topic, write([r._replace(tags=r.tags | {"rack": r.host[-1]}) for r in given]))
    with pytest.raises(QuesiftError, match="These records are metrics"):
        check(settings_for(kafka, topic))
    advised = printed_settings(capsys.readouterr().out)
    assert advised == {"topics": [topic], "entity": entity, "bucket": "5m", "ignore_tags": ["rack"]}

    check(settings_for(kafka, topic, input=advised))
    text = capsys.readouterr().out
    assert "9 feature(s): cpu_system{cpu=cpu0}, " in text
    assert "for the 3 entities seen" in text
    assert "No problem found" in text


def test_one_scrape_shows_the_counters_though_they_have_no_rate_yet(kafka, capsys):
    topic, (entity, write) = kafka.topic(), SHAPES["Prometheus samples"]
    kafka.produce(topic, write(metrics.readings(1)))
    check(settings_for(kafka, topic, input={"entity": entity, "bucket": "1m", "features": "net_*"}))
    assert "1 feature(s): net_sent_total" in capsys.readouterr().out


def test_for_events_it_finds_the_time_and_shows_what_a_bucket_gives(kafka, capsys):
    topic = kafka.topic()
    kafka.produce(topic, encoded(metrics.requests(300)))
    check(settings_for(kafka, topic, input={"categories": "status"}))
    text = capsys.readouterr().out
    advised = printed_settings(text)
    assert advised == {"topics": [topic], "categories": ["status"], "timestamp": "ts"}
    assert "add `bucket: 1m`" in text
    check(settings_for(kafka, topic, input=advised | {"bucket": "1m"}))
    assert "bytes.p99, count, ms.mean, ms.p99, status=" in capsys.readouterr().out


def test_it_tries_each_alertmanager_without_sending_an_alert(kafka, capsys):
    topic = kafka.topic()
    kafka.produce(topic, encoded(readings(500)))
    with recorder() as (good, requests), recorder(lambda _: 401) as (bad, _):
        settings = settings_for(kafka, topic, output={"alertmanager_url": [good, bad]})
        with pytest.raises(QuesiftError, match=f"{bad} answered HTTP 401"):
            check(settings)
    assert f"{good} takes alerts" in capsys.readouterr().out
    assert [request.body for request in requests] == [[]]
