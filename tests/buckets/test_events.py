import numpy as np
import pytest

from quesift.buckets.tally import EXACT, Tally
from quesift.errors import SettingsError
from tests.support.decoding import table_of
from tests.support.metrics import MONDAY, requests
from tests.support.spans import WARMUP, stage

LOG = list(requests(600))


def summed_up(records=LOG, size=1000, restart=False, **settings):
    return stage(timestamp="ts", **settings).send(records, size, restart).finish()


def test_a_row_holds_the_count_each_numbers_mean_and_tail_and_each_share():
    first = [event for event in LOG if event["ts"] < MONDAY + 60]
    ms, sizes = ([event[key] for event in first] for key in ("ms", "bytes"))
    failed = np.mean([event["status"] == 500 for event in first])
    assert summed_up(categories="status").spans[0].features == pytest.approx(
        {
            "count": len(first),
            "ms.mean": np.mean(ms),
            "ms.p99": np.percentile(ms, 99),
            "bytes.mean": np.mean(sizes),
            "bytes.p99": np.percentile(sizes, 99),
            "status=200": 1 - failed,
            "status=500": failed,
            "status=(other)": 0,
        }
    )


def test_users_choose_sums_ratios_and_percentiles():
    ratios = {"speed": ["bytes.sum", "ms.sum"]}
    settings = {"features": ["ms", "bytes"], "exclude": ["*.mean"], "percentiles": [50, 99.9]}
    row = summed_up(sums="bytes", ratios=ratios, **settings).spans[0].features
    first = [event for event in LOG if event["ts"] < MONDAY + 60]
    assert row["bytes.sum"] == sum(event["bytes"] for event in first)
    assert row["speed"] == pytest.approx(row["bytes.sum"] / sum(event["ms"] for event in first))
    assert row["ms.p50"] == np.median([event["ms"] for event in first])
    assert {"ms.p99.9", "ms.mean"} & set(row) == {"ms.p99.9"}


def test_ids_times_and_text_are_not_summed_up_but_numbers_in_text_are():
    records = [
        {
            "ts": e["ts"],
            "seq": n,
            "user_id": n * 7919 % 1000,
            "path": "/",
            "t": {"ms": str(e["ms"])},
        }
        for n, e in enumerate(LOG)
    ]
    assert set(summed_up(records).spans[3].features) == {"count", "t.ms.mean", "t.ms.p99"}


def test_a_value_that_the_warm_up_never_had_counts_as_other_at_once():
    late = MONDAY + 60 * (WARMUP + 2)
    records = [event | {"status": 503} if event["ts"] >= late else event for event in LOG]
    row = summed_up(records, categories="status").spans[WARMUP + 2].features
    assert (row["status=(other)"], row["status=503"], row["status=200"]) == (1, 1, 0)


def test_a_span_that_the_input_cuts_short_is_no_drop_in_traffic():
    cut = [event for event in LOG if event["ts"] < MONDAY + 560]
    assert "count" not in summed_up(cut).spans[-1].features
    assert "count" not in summed_up(cut[200:]).spans[0].features
    bare = summed_up([{"ts": event["ts"]} for event in cut]).spans[-1]
    assert bare.features["count"] == pytest.approx(3 * bare.records, rel=0.05)


def test_neither_batching_nor_restarts_nor_columns_matter():
    records = list(requests(130, rate=60, services=("a", "b")))
    settings = {"entity": "service", "categories": "status", "sums": "ms"}
    whole = summed_up(records, 10**6, **settings)
    assert whole.spans[0].records > 2 * EXACT
    assert summed_up(records, 301, restart=True, **settings) == whole
    by_columns = stage(timestamp="ts", **settings)
    table = table_of({key: np.array([r[key] for r in records], object) for key in records[0]})
    by_columns.hear(by_columns.buckets.take(table))
    assert by_columns.finish().spans == whole.spans


def test_memory_does_not_grow_with_the_events_in_a_span():
    rng, seen, sizes = np.random.default_rng(0), stage(timestamp="ts", categories="url"), []
    for n in range(20):
        columns = {"ts": np.full(10_000, MONDAY), "ms": rng.lognormal(0, 3, 10_000)}
        seen.buckets.take(table_of(columns | {"url": np.arange(10_000) + 10_000 * n}))
        sizes.append(len(seen.buckets.state()))
    assert max(sizes) < 40_000


def test_a_table_needs_a_time_column():
    with pytest.raises(SettingsError, match=r"input\.timestamp"):
        stage().buckets.take(table_of({"ms": np.ones(3)}))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.lognormal(4, 1, n),
        lambda rng, n: rng.normal(1e9, 1, n),
        lambda rng, n: rng.normal(0, 1, n),
        lambda rng, n: rng.poisson(3, n).astype(float),
        lambda rng, n: np.append(rng.normal(50, 5, n - 1), 1e289),
    ],
)
def test_binned_percentiles_are_near_the_exact_ones_in_any_order(draw):
    values, found = draw(np.random.default_rng(0), 50_000), []
    for ordered in (values, np.sort(values)):
        tally = Tally()
        for part in np.array_split(ordered, 13):
            tally.add(part.tobytes())
        found.append(tally.summary([0.01, 0.5, 0.99])[2])
    exact = np.percentile(values, [1, 50, 99])
    assert found[0] == found[1] == pytest.approx(exact, rel=0, abs=0.03 * (exact[2] - exact[0]))


def test_the_few_events_left_by_a_collapse_have_no_level_or_tail():
    spans = summed_up(list(requests(600, lambda second: 5 if second < 300 else 0.2))).spans
    assert {"count", "ms.mean", "ms.p99"} <= spans[4].features.keys()
    assert spans[6].features.keys() == {"count"}
    quiet = summed_up(list(requests(600, 0.2))).spans
    assert all("ms.p99" in span.features for span in quiet)
