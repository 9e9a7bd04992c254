"""Runs `quesift score` in this process, on a small labelled table in any format."""

import csv
import json
import logging
import os
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from quesift.cli.main import main

SPIKES = range(700, 730)


def example_rows(count=900):
    """Three readings, and a label for the records in which `b` is far too high."""
    values = np.random.default_rng(0).normal(size=(count, 3))
    return [
        {"a": a, "b": b + 40 * (index in SPIKES), "c": c, "truth": int(index in SPIKES)}
        for index, (a, b, c) in enumerate(values.tolist())
    ]


def save(path, rows):
    match path.suffix:
        case ".csv":
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        case ".jsonl":
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        case ".parquet":
            pq.write_table(pa.Table.from_pylist(rows), path)
        case ".npy":
            np.save(path, [list(row.values()) for row in rows])
    return path


@dataclass
class Ran:
    status: int
    results: list[dict]
    errors: str

    def column(self, name):
        return [result.get(name) for result in self.results]


@pytest.fixture(name="score")
def score_fixture(capsysbinary, monkeypatch):
    """The command sets up logging and the environment for its process, so both are put back."""
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(logging.root, "handlers", [])
    levels = {logger: logger.level for logger in (logging.root, logging.getLogger("quesift"))}

    def score(*arguments):
        status = main(["score", *map(str, arguments)])
        output, errors = capsysbinary.readouterr()
        return Ran(status, list(map(json.loads, output.splitlines())), errors.decode())

    yield score
    logging.captureWarnings(False)
    for logger, level in levels.items():
        logger.setLevel(level)
