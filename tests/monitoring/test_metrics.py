import math
import re
import time
from collections import Counter

import numpy as np
import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from quesift.monitoring.health import Health
from quesift.monitoring.metrics import UNNAMED_SERIES, Metrics, Portrait
from quesift.monitoring.metrics_collectors import FADE_SECONDS, LONGEST_LABEL, Leaders
from quesift.records.rejection import Reason, Rejection
from quesift.results.outcomes import Outcome
from quesift.service.models import PartitionStatus
from quesift.settings import Settings
from tests.support.outcomes import Clock, make_incident, make_outcomes
from tests.support.tools import ROOT, run_tool

NAN = math.nan


def make_metrics(health=None, **section):
    return Metrics(Settings.model_validate({"metrics": section}), health or Health(60))


def scrape(metrics):
    return list(text_string_to_metric_families(generate_latest(metrics.registry).decode()))


def series(metrics, name, label="topic"):
    samples = [s for family in scrape(metrics) for s in family.samples if s.name == name]
    return {sample.labels.get(label): sample.value for sample in samples}


@pytest.fixture
def busy():
    """Every metric has a series."""
    metrics = make_metrics(top_entities=5)
    metrics.observe(make_outcomes([9], ['a "b"\n\\'], entities=["pump\n7"]))
    metrics.models("features", 0, PartitionStatus())
    metrics.lag("features", 0, 3)
    metrics.incidents({"firing": [make_incident(entity="pump\n7")]})
    metrics.portraits([Portrait("features", "pump\n7", 9.0, {"a": [9, 1, 0, 2]})])
    return metrics


def test_known_series_start_at_zero():
    metrics = make_metrics()
    assert series(metrics, "quesift_records_total", "status") == {o.label: 0 for o in Outcome}
    assert series(metrics, "quesift_rejections_total", "reason") == dict.fromkeys(Reason, 0)
    for name in ("anomalies_total", "adoptions_total", "score_count", "offset_resets_total"):
        assert series(metrics, f"quesift_{name}") == {"features": 0}


def test_a_batch_is_counted():
    metrics = make_metrics()
    rejections = {4: Rejection(Reason.MALFORMED, "cut off"), 5: Rejection(Reason.TOO_DEEP, "deep")}
    counts = {"adoptions": 1, "evictions": 2, "failed_refits": [None] * 3, "unmodelled": 4}
    metrics.observe(
        make_outcomes(
            [0.1, 7, 8, NAN, NAN, NAN],
            rejections=rejections,
            imputed={0: ("a",)},
            refit_seconds=[0.25, 0.5],
            **counts,
        )
    )
    by_status = {"scored": 3, "warming_up": 1, "skipped": 0, "rejected": 2}
    assert series(metrics, "quesift_records_total", "status") == by_status
    by_reason = +Counter(series(metrics, "quesift_rejections_total", "reason"))
    assert by_reason == {"malformed": 1, "too_deep": 1}
    for name, expected in {
        "anomalies_total": 2,
        "imputed_records_total": 1,
        "adoptions_total": 1,
        "evictions_total": 2,
        "refit_failures_total": 3,
        "unmodelled_records_total": 4,
        "refit_duration_seconds_sum": 0.75,
    }.items():
        assert list(series(metrics, f"quesift_{name}").values()) == [expected], name


def test_the_score_histogram_counts_scores_up_to_each_bound():
    metrics = make_metrics()
    scores = np.r_[np.random.default_rng(0).exponential(4, 1000), 0, 3, 3, 1e6]
    for part in np.array_split(scores, 7):
        metrics.observe(make_outcomes([NAN, *part]))
    metrics.observe(make_outcomes([]))
    buckets = series(metrics, "quesift_score_bucket", "le")
    assert buckets["+Inf"] == len(scores)
    assert buckets == {bound: (scores <= float(bound)).sum() for bound in buckets}
    assert series(metrics, "quesift_score_sum")["features"] == pytest.approx(scores.sum())


@pytest.mark.parametrize(
    ("age", "first_bucket"), [(100, "300.0"), (-3600, "0.001"), (1e6, "+Inf"), (None, None)]
)
def test_delay_is_measured_from_kafkas_timestamp(age, first_bucket):
    metrics = make_metrics()
    stamp = -1 if age is None else int((time.time() - age) * 1000)
    metrics.observe(make_outcomes([1, 1], stamp=stamp))
    buckets = series(metrics, "quesift_delay_seconds_bucket", "le")
    assert next((bound for bound, count in buckets.items() if count == 2), None) == first_bucket


def test_entities_are_private_by_default():
    metrics = make_metrics()
    metrics.observe(make_outcomes([9], ["pressure"], entities=["alice"]))
    text = generate_latest(metrics.registry)
    assert b"pressure" in text
    assert b"alice" not in text


def test_a_flood_over_many_names_shows_its_leaders_and_few_series():
    metrics = make_metrics(top_entities=3)
    for batch in range(200):
        # The culprit takes every second place, which a fixed stride would miss or double.
        names = [f"name-{batch}-{n}" if n % 2 else "culprit" for n in range(64)]
        metrics.observe(make_outcomes([9] * 64, names, entities=names))
    for label, shown in (("entity", 3), ("feature", 10)):
        leaders = series(metrics, f"quesift_recent_{label}_anomalies", label)
        assert len(leaders) == shown
        assert leaders["culprit"] == pytest.approx(200 * 32, rel=0.2)


def leading(leaders):
    [family] = leaders.collect()
    return {sample.labels["entity"]: sample.value for sample in family.samples}


def test_leaders_fade_and_go():
    clock = Clock()
    leaders = Leaders("name", "Help.", "entity", 2, clock)
    leaders.count("features", ["old"], 100)
    clock.now += FADE_SECONDS
    leaders.count("features", ["new"], 50)
    assert leading(leaders) == {"new": 50, "old": pytest.approx(100 / math.e)}
    clock.now += 10 * FADE_SECONDS
    assert leading(leaders) == {}


def test_leaders_hold_a_bounded_number_of_names_even_if_never_scraped():
    leaders = Leaders("name", "Help.", "entity", 10**9, Clock())
    for number in range(20_000):
        leaders.count("features", [str(number), "steady"], 1)
    assert len(leaders._counts) < 2100
    assert leading(leaders)["steady"] == pytest.approx(20_000, rel=0.01)


def test_a_new_leader_rises_above_a_crowd_that_began_ahead():
    clock = Clock()
    leaders = Leaders("name", "Help.", "entity", 1, clock)
    leaders.count("features", map(str, range(10_000)), 5)
    crowd = np.random.default_rng(0).integers(10_000, size=(60, 200))
    for names in crowd:
        clock.now += 2
        leaders.count("features", [*map(str, names), "new"], 1)
    assert list(leading(leaders)) == ["new"]


def test_any_name_makes_a_valid_label():
    metrics = make_metrics(top_entities=10)
    names = ['"} 1\nforged{a="', "x" * 500, "x" * 501, "\ud800", "\ud801"]
    metrics.observe(make_outcomes([9] * 5, names, entities=names))
    shown = series(metrics, "quesift_recent_entity_anomalies", "entity")
    assert (shown.pop(names[0]), shown.pop("?")) == pytest.approx((1, 2), rel=0.2)
    assert list(map(len, shown)) == [LONGEST_LABEL] * 2


def test_a_revoked_partitions_series_disappear(busy):
    busy.lag("features", 1, 5)
    busy.revoke("features", 0)
    busy.revoke("features", 2)
    left = [s for family in scrape(busy) for s in family.samples if "partition" in s.labels]
    assert [(s.name, s.labels["partition"]) for s in left] == [("quesift_lag_records", "1")]


def test_readiness_and_liveness_are_read_at_the_scrape():
    clock = Clock()
    health = Health(60, clock)
    metrics = make_metrics(health)

    def state():
        return [metrics.registry.get_sample_value(f"quesift_{name}") for name in ("alive", "ready")]

    assert state() == [1, 0]
    health.ready()
    assert state() == [1, 1]
    clock.now += 61
    assert state() == [0, 0]


@pytest.mark.parametrize("most", [0, 5])
def test_firing_incidents_all_count_in_a_bounded_number_of_series(most):
    metrics = make_metrics(top_entities=most)
    metrics.incidents({"firing": [make_incident(f"host-{n}", feature=f"f{n}") for n in range(500)]})
    [family] = (each for each in scrape(metrics) if each.name == "quesift_incident")
    assert sum(sample.value for sample in family.samples) == 500
    assert len(family.samples) == most + UNNAMED_SERIES + 1
    assert generate_latest(metrics.registry).count(b"host-") == most


def test_promtool_finds_nothing(busy):
    done = run_tool("promtool", "check", "metrics", stdin=generate_latest(busy.registry).decode())
    assert done.stdout + done.stderr == ""


def test_the_manual_lists_exactly_these_metrics(busy):
    rows = set()
    for family in scrape(busy):
        assert family.name.startswith("quesift_")
        name = family.name + ("_total" if family.type == "counter" else "")
        if labels := ",".join(sorted(set(family.samples[0].labels) - {"le"})):
            name += f"{{{labels}}}"
        kind = " (histogram)" * (family.type == "histogram")
        rows.add(f"- `{name}`{kind}: {family.documentation}")
    manual = (ROOT / "docs/metrics.md").read_text()
    listed = set(re.findall(r"^- `quesift_.*", manual, re.MULTILINE))
    # prometheus_client words the process metrics itself, and has them on Linux alone.
    assert listed == {row for row in rows if "quesift_process_" not in row}
