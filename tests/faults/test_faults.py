"""The short form of the fault test, and what else needs a broker that may be harmed."""

from itertools import product

import pytest

from tests.faults.audit import passed
from tests.faults.trial import DELIVERIES, trial
from tests.support.kafka import CLIENTS, private_broker


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with private_broker(tmp_path_factory.mktemp("broker")) as broker:
        yield broker


def test_every_kind_of_fault_leaves_the_results_of_an_undisturbed_run(broker, tmp_path):
    report = trial(broker, tmp_path, list(product(CLIENTS, DELIVERIES)), 20_000, 6, seed=0)
    for (_, delivery), counts in report.items():
        assert passed(counts, delivery), report
        assert all(counts[name] for name in ("kill", "pause", "join", "leave", "broker")), report
        assert counts["restores"] >= 3
        assert counts["compacted"] > 0
