import json

import numpy as np
import pytest

from quesift.cli.traffic import PHASES, example_traffic


def rows_of(chunks, name, affected):
    return np.array(
        [
            [value for service in json.loads(record).values() for value in service.values()]
            for chunk in chunks
            for record, is_affected in zip(chunk.values, chunk.affected, strict=True)
            if (chunk.phase.name, is_affected) == (name, affected)
        ]
    )


@pytest.mark.parametrize("records", [1, 7, 1234])
def test_one_seed_gives_the_same_records_and_as_many_as_asked(records):
    first, again, other = (
        [value for chunk in example_traffic(records, seed=seed) for value in chunk.values]
        for seed in (0, 0, 1)
    )
    assert len(first) == records
    assert first == again != other


def test_the_incidents_are_what_their_stories_say():
    chunks = list(example_traffic(6000))
    assert list(dict.fromkeys(id(chunk.phase) for chunk in chunks)) == list(map(id, PHASES))
    normal = rows_of(chunks, "normal", False)

    def moved(name):
        return abs(rows_of(chunks, name, True).mean(0) - normal.mean(0)) / normal.std(0)

    assert 0.5 < moved("subtle").min() < moved("subtle").max() < 1.2
    assert moved("flood").max() > 10
    bad, good = (len(rows_of(chunks, "flood", affected)) for affected in (True, False))
    assert bad / (bad + good) == pytest.approx(0.8, abs=0.04)
