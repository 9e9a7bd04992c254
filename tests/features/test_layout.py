import json

import numpy as np
import pytest

from quesift.features.categories import Category, code
from quesift.features.layout import Layout
from quesift.records.columns import Source
from tests.support.decoding import decode

NAN = np.nan


def expanded(records, size=1000, timed=True, **settings):
    seen = decode(records, **settings)
    values, times = np.array(seen.rows, float), np.array(seen.times)
    history, slots = seen.layout.new_history()[None], np.zeros(len(values), int)
    parts = [
        seen.layout.expand(
            values[i : i + size],
            times[i : i + size] if timed else None,
            slots[i : i + size],
            history,
        )
        for i in range(0, len(values), size)
    ]
    return seen.layout, np.concatenate(parts)


def test_a_counter_becomes_a_rate_across_gaps_resets_and_repeated_times():
    points = [(0, 100), (2, 120), (3, None), (6, 160), (7, 3), (8, 13), (8, 15), (9, 25)]
    records = [{"t": t, "n": n, "a": 0.5} for t, n in points]
    _, rows = expanded(records, counters=["n"], timestamp="t")
    np.testing.assert_array_equal(rows[:, 1], [NAN, 10, NAN, 10, NAN, 10, NAN, 10])


@pytest.mark.parametrize("size", [1, 1000])
def test_without_times_a_rate_is_for_each_record(size):
    records = [{"n": n, "a": 0.5} for n in (1, 4, None, 10)]
    _, rows = expanded(records, size, timed=False, counters=["n"])
    np.testing.assert_array_equal(rows[:, 1], [NAN, 3, NAN, 3])


def test_logarithms_ignore_the_unit_and_take_any_finite_value():
    sizes = np.random.default_rng(0).lognormal(0, 2, 60)
    layout, rows = expanded([{"x": x} for x in [*sizes, 0.0, -3.0, 1e308]], log=["x"])
    _, milli = expanded([{"x": x / 1000} for x in sizes], log=["x"])
    np.testing.assert_allclose(rows[:60], milli)
    np.testing.assert_allclose(np.diff(rows[:60, 0]), np.diff(np.log(sizes)), atol=1e-3)
    np.testing.assert_allclose(layout.in_user_units(rows)[:62, 0], [*sizes, 0, -3])
    assert np.isfinite(rows).all()


def test_lags_repeat_earlier_rows():
    _, rows = expanded([{"x": x} for x in (1.5, 2.5, 3.5, 4.5)], lags=[3, 1])
    expected = [[1.5, NAN, NAN], [2.5, 1.5, NAN], [3.5, 2.5, NAN], [4.5, 3.5, 1.5]]
    np.testing.assert_array_equal(rows, expected)


def test_no_new_value_collides_with_a_known_one_and_width_is_bounded():
    known = [f"known-{i}" for i in range(400)]
    category = Category.learn("c", known)
    old = category.expand(np.array([code(label) for label in known], float))
    new = category.expand(np.array([code(f"new-{i}") for i in range(20_000)], float))
    assert category.width == 15
    assert len(np.unique(old, axis=0)) == 400
    assert not old[:, -2:].any()
    assert not new[:, :-2].any()
    np.testing.assert_allclose(np.hypot(*new[:, -2:].T), 1)


EVERYTHING = {"counters": "n", "log": ["n", "x"], "categories": "c", "lags": 2}
MIXED = [
    {"n": i * i % 700, "x": 1.5 + i % 5, "c": [200, "ok", "ok", None][i % 4]} for i in range(90)
]


@pytest.mark.parametrize("size", [1, 2, 7])
def test_model_rows_do_not_depend_on_batching(size):
    np.testing.assert_array_equal(
        expanded(MIXED, size, **EVERYTHING)[1], expanded(MIXED, **EVERYTHING)[1]
    )


def test_columns_map_back_to_the_users_features():
    layout, rows = expanded(MIXED, **EVERYTHING)
    assert layout.names == ["n", "x", "c"]
    assert rows.shape[1] == layout.width == 10
    assert layout.shares(np.arange(10.0)[None]).tolist() == [[6, 9, 30]]
    assert layout.missing(rows[[1, 3]]).tolist() == [[False] * 3, [False, False, True]]
    shown = [layout.show(*pair) for pair in enumerate(layout.in_user_units(rows)[4])]
    assert shown == [pytest.approx(7), pytest.approx(5.5), "200"]


def test_a_layout_survives_json():
    layout, _ = expanded(MIXED, **EVERYTHING)
    assert Layout.from_dict(json.loads(json.dumps(layout.to_dict()))) == layout


def test_counts_of_any_rate_have_one_spread_and_come_back_as_counts():
    layout = Layout((Source("count"), Source("ms")), counts=("count",))
    for rate in (5, 25, 5000):
        values = np.random.default_rng(0).poisson(rate, (4000, 2)).astype(float)
        rows = layout.expand(values, None, np.zeros(4000, np.intp), layout.new_history()[None])
        assert rows.std(axis=0) == pytest.approx([0.5, rate**0.5], rel=0.05)
        assert layout.in_user_units(rows) == pytest.approx(values)
