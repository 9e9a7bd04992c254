"""Series in the long form, where a field says which metric each value is of."""

import json

import numpy as np
import pytest

from quesift.buckets.mixing import Mixing
from quesift.buckets.pooling import Pooled
from quesift.cli.advice import advise
from quesift.records.batch import Batch
from quesift.settings.input import InputSettings
from tests.support.backtest import save, score_fixture  # noqa: F401
from tests.support.metrics import MONDAY

NOISE = np.random.default_rng(0).normal(1, 0.02, 300).tolist()
FLEET = [
    {"ts": MONDAY + 60 * i, "host": host, "metric": metric, "unit": "x", "value": level * noise}
    for i, noise in enumerate(NOISE)
    for host in "ab"
    for metric, level in {"load": 2, "bytes": 9000}.items()
]


def batch_of(records):
    values = [json.dumps(record).encode() for record in records]
    return Batch("t", 0, range(len(values)), None, [None] * len(values), values)


def feed(records, size, **settings):
    mixing, whole = Mixing(InputSettings(**settings)), batch_of(records)
    for start in range(0, len(whole), size):
        mixing.check(whole[start : start + size])


def test_each_series_of_grafanas_long_export_gets_a_model(score, tmp_path):
    rows = [
        f"{series};{1000 * (MONDAY + 60 * i)};{level * noise * (1 + (i == 250)):,.2f}"
        for series, level in {"web 1": 10, "db": 5000}.items()
        for i, noise in enumerate(NOISE)
    ]
    (path := tmp_path / "a.csv").write_text("\n".join(["sep=;", "Series;Time;Value", *rows]))
    ran = score(path)
    assert ran.column("entity") == ["web 1"] * 300 + ["db"] * 300
    assert ran.results[250]["anomaly"]
    assert ran.results[550]["anomaly"]


def test_a_table_is_parted_by_host_too_but_a_given_entity_is_never_changed(score, tmp_path):
    path = save(tmp_path / "a.csv", FLEET)
    assert set(score(path).column("entity")) == {"a,load", "a,bytes", "b,load", "b,bytes"}
    ran = score(path, "--set", "input.entity=host")
    assert (ran.status, ran.results) == (2, [])
    assert """input.entity='["host","metric"]'""" in ran.errors


@pytest.mark.parametrize("size", [1, 500])
def test_a_topic_in_the_long_form_stops_unless_the_settings_provide_for_it(size):
    with pytest.raises(Pooled, match="named by 'metric'"):
        feed(FLEET[:96], size, entity="host")
    feed(FLEET, size, entity=["host", "metric"])
    feed(FLEET, size, filter={"metric": "load"})
    feed(FLEET, size, categories=["metric"])
    feed(FLEET, size, exclude=["metric"])


def test_a_second_series_is_noticed_long_after_the_start():
    with pytest.raises(Pooled):
        feed([{"name": name, "value": 1} for name in "ab" for _ in range(3000)], 6000)


def test_stray_records_and_names_that_never_return_are_no_series():
    feed([{"name": "b" if i < 9 else "a", "value": 1} for i in range(900)], 50)
    feed([{"name": f"customer {i}", "value": 1} for i in range(900)], 50)


def test_check_prints_the_entity():
    advice = advise([[batch_of(FLEET)]], InputSettings())
    assert advice.changes == {"timestamp": "ts", "entity": ["host", "metric"]}
    assert "share one model" in advice.problem
