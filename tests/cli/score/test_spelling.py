import pytest

from tests.support.backtest import example_rows, save


@pytest.mark.parametrize("slip", ["truht", "TRUTH"])
def test_a_mistyped_label_stops_the_run_before_any_result(score, tmp_path, slip):
    ran = score(save(tmp_path / "a.jsonl", example_rows()), "--label", slip)
    assert (ran.status, ran.results) == (1, [])
    assert "Did you mean 'truth'?" in ran.errors


def test_labels_that_begin_late_in_a_long_file_get_only_a_warning(score, tmp_path):
    rows = [row | {"truth": None} for row in example_rows(17_000)] + example_rows()
    ran = score(save(tmp_path / "a.jsonl", rows), "--label", "truth")
    assert ran.status == 0
    assert "unless the labels begin later" in ran.errors
    assert "30 anomalous of 900 scored" in ran.errors
