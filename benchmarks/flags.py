"""Flags at the default rate on real tables: `python -m benchmarks.flags DATA`."""

import argparse
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.markdown import print_table
from benchmarks.quality import product
from benchmarks.streams import suite
from quesift.settings.detector import DetectorSettings

RATE = DetectorSettings().false_alarm_rate


def flags(rows: np.ndarray, seed: int) -> np.ndarray:
    return product(rows, seed) >= -np.log10(RATE)


def measure(data: Path, seed: int) -> dict[str, tuple[float, float, float]]:
    """For each table that has a flood: the flag rates of the columns that `main` prints."""
    streams = {(stream.kind, stream.name): stream for stream in suite(data, seed)}
    rates = {}
    for (kind, name), flood in streams.items():
        if kind == "flood":
            table = streams["scattered", name]
            alone = flags(table.rows[table.labels == 0], seed)[table.start :]
            flagged, labels = flags(flood.rows, seed)[flood.start :], flood.labels[flood.start :]
            rates[name] = alone.mean(), flagged[labels == 1].mean(), flagged[labels == 0].mean()
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.flags", description=__doc__)
    parser.add_argument("data", type=Path, help="as for benchmarks.quality")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="seeds to average over")
    options = parser.parse_args()
    with threadpool_limits(1):
        runs = [measure(options.data, seed) for seed in options.seeds]
    rates = {name: np.mean([run[name] for run in runs], axis=0) for name in runs[0]}
    rates["mean"] = np.mean(list(rates.values()), axis=0)
    print_table(
        ["table", "normal rows alone", "flood rows", "normal rows in the flood"],
        ([name, f"{a:.2%}", f"{b:.1%}", f"{c:.2%}"] for name, (a, b, c) in rates.items()),
    )


if __name__ == "__main__":
    main()
