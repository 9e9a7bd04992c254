"""Times `quesift score` on each type of file, and the Python API, small and ten times larger.

Run `python -m benchmarks.files [--records N]`. Each figure is for a whole process, start-up
included, with default settings and results written to the null device.
"""

import argparse
import gzip
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from benchmarks.markdown import print_table
from benchmarks.timing import cost
from tests.support.metrics import SHAPES, Shape, readings, requests

SCORE = ("-m", "quesift", "score")
NOTEBOOK = ("-c", "import sys, pandas, quesift; quesift.score(pandas.read_parquet(sys.argv[1]))")
ROW_BY_ROW = (
    "-c",
    """
import sys, numpy
from quesift.detector import Detector
rows = numpy.load(sys.argv[1], mmap_mode="r")
detector = Detector(rows.shape[1])
for row in rows:
    detector.process(row[None])
""",
)
WIDE = 768
HOSTS, SERIES = 50, 9
Write = Callable[[pa.Table, Path], None]


class Case(NamedTuple):
    file: str
    write: Write
    options: Sequence[str] = ()
    program: Sequence[str] = SCORE
    width: int = 16


def write_csv(table: pa.Table, path: Path) -> None:
    arrow_csv.write_csv(table, path)


def write_gzip(table: pa.Table, path: Path) -> None:
    with gzip.open(path, "wb", compresslevel=1) as file:
        arrow_csv.write_csv(table, file)


def write_german_csv(table: pa.Table, path: Path) -> None:
    write_csv(table, path)
    path.write_bytes(path.read_bytes().translate(bytes.maketrans(b",.", b";,")))


def write_ragged_csv(table: pa.Table, path: Path) -> None:
    with path.open("wb") as file:
        for index, batch in enumerate(table.to_batches(1000)):
            arrow_csv.write_csv(batch, file, arrow_csv.WriteOptions(include_header=not index))
            file.write(b"1,2\n")


def timed(table: pa.Table, step: int) -> pa.Table:
    seconds = 1_700_000_000 + step * np.arange(len(table))
    return table.append_column("time", pa.array(seconds.astype("datetime64[s]")))


def write_timed_csv(table: pa.Table, path: Path) -> None:
    write_csv(timed(table, 60), path)


def write_fleet_csv(table: pa.Table, path: Path) -> None:
    """Hosts of 1,000 records each, which all report every minute."""
    minute, host = np.divmod(np.arange(len(table)), max(1, len(table) // 1000))
    times = pa.array((1_700_000_000 + 60 * minute).astype("datetime64[s]"))
    names = pa.array(np.char.add("host-", host.astype(str)))
    write_csv(table.append_column("time", times).append_column("host", names), path)


def write_backward_csv(table: pa.Table, path: Path) -> None:
    write_csv(timed(table, -60), path)


def write_grafana_csv(table: pa.Table, path: Path) -> None:
    cells = [np.char.add((240 + 20 * c.to_numpy()).astype(int).astype(str), " ms") for c in table]
    write_timed_csv(pa.table(cells, table.column_names), path)


def write_range_answer(table: pa.Table, path: Path) -> None:
    times = range(1_700_000_000, 1_700_000_000 + 60 * len(table), 60)
    series = [
        {
            "metric": {"__name__": name},
            "values": list(zip(times, table[name].cast(pa.string()).to_pylist(), strict=True)),
        }
        for name in table.column_names
    ]
    path.write_bytes(msgspec.json.encode({"data": {"resultType": "matrix", "result": series}}))


def write_json_lines(table: pa.Table, path: Path) -> None:
    with path.open("wb") as file:
        for batch in table.to_batches(10_000):
            file.write(msgspec.json.Encoder().encode_lines(batch.to_pylist()))


def write_npy(table: pa.Table, path: Path) -> None:
    np.save(path, np.column_stack(table.columns))


def write_embeddings(table: pa.Table, path: Path) -> None:
    vectors = pa.FixedSizeListArray.from_arrays(np.column_stack(table.columns).ravel(), WIDE)
    write_json_lines(pa.table({"embedding": vectors}), path)


def write_lines(table: pa.Table, path: Path) -> None:
    with path.open("w") as file:
        for index, row in enumerate(np.column_stack(table.columns)):
            fields = ",".join(map("{}={}".format, table.column_names, row.tolist()))
            print(f"node,host=a {fields} {1_700_000_000 + 60 * index}000000000", file=file)


def write_access_log(table: pa.Table, path: Path) -> None:
    events = requests(len(table) // 50, 5, [f"service-{number}" for number in range(10)])
    path.write_bytes(msgspec.json.Encoder().encode_lines(events))


def in_buckets(shape: Shape) -> Case:
    """As many samples as the table has records."""

    def write(table: pa.Table, path: Path) -> None:
        records = shape.write(list(readings(len(table) // (HOSTS * SERIES), HOSTS)))
        path.write_bytes(b"\n".join(map(bytes.rstrip, records)))

    return Case("metrics.txt", write, [BUCKET, f"--set=input.entity={shape.entity}"])


REPORT, FLEET, BUCKET = f"--report={os.devnull}", "--set=input.entity=host", "--set=input.bucket=1m"
EVENTS = [f"--set=input.{pair}" for pair in ("entity=service", "timestamp=ts", "categories=status")]
CASES = {
    "CSV": Case("plain.csv", write_csv),
    "CSV, `--report`": Case("plain.csv", write_csv, [REPORT]),
    "CSV, `--label`": Case("plain.csv", write_csv, ["--label", "x0"]),
    "CSV, gzip": Case("plain.csv.gz", write_gzip),
    "CSV, decimal commas": Case("german.csv", write_german_csv),
    "CSV, 1 ragged row in 1,000": Case("ragged.csv", write_ragged_csv),
    "CSV with times": Case("timed.csv", write_timed_csv),
    "CSV, newest first": Case("backward.csv", write_backward_csv),
    "CSV, Grafana's units": Case("grafana.csv", write_grafana_csv),
    "CSV of a fleet": Case("fleet.csv", write_fleet_csv, [FLEET]),
    "CSV of a fleet, `--report`": Case("fleet.csv", write_fleet_csv, [FLEET, REPORT]),
    "Prometheus `query_range`": Case("range.json", write_range_answer),
    "JSON Lines": Case("plain.jsonl", write_json_lines),
    "Parquet": Case("plain.parquet", pq.write_table),
    "line protocol": Case("plain.txt", write_lines),
    "buckets of events": Case("log.jsonl", write_access_log, [BUCKET, *EVENTS]),
    **{
        f"buckets of {name}": in_buckets(SHAPES[name])
        for name in ("Telegraf JSON", "line protocol", "Prometheus samples", "OTLP JSON")
    },
    ".npy": Case("plain.npy", write_npy),
    ".npy, 768 wide": Case("wide.npy", write_npy, width=WIDE),
    "JSON Lines, 768 wide": Case("wide.jsonl", write_embeddings, width=WIDE),
    "`quesift.score`": Case("plain.parquet", pq.write_table, program=NOTEBOOK),
    "`Detector`, a row a call": Case("plain.npy", write_npy, program=ROW_BY_ROW),
    "`Detector`, a row a call, 768 wide": Case("wide.npy", write_npy, (), ROW_BY_ROW, WIDE),
}


def example_table(records: int, features: int) -> pa.Table:
    """Gaussian noise. The first column is 0 or 1, so that it can stand in for a label."""
    columns = np.random.default_rng(0).normal(size=(features, records)).round(6)
    columns[0] = columns[0] > 0
    return pa.table({f"x{index}": column for index, column in enumerate(columns)})


def measure(case: Case, records: int) -> tuple[float, float]:
    with TemporaryDirectory() as folder:
        path = Path(folder, case.file)
        case.write(example_table(records, case.width), path)
        return cost([sys.executable, *case.program, str(path), *case.options])


def row(name: str, records: int) -> list[str]:
    case = CASES[name]
    records //= 10 if case.width == WIDE else 1
    seconds, sizes = zip(measure(case, records), measure(case, 10 * records), strict=True)
    return [name, f"{records:,}", *(f"{s:.1f}" for s in seconds), *(f"{s:,.0f}" for s in sizes)]


def main(argv: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=50_000, help="a tenth as many if 768 wide")
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES, metavar="JOB")
    options = parser.parse_args(argv)
    print_table(
        ["job", "records", "CPU s", "at ten times", "peak MB", "at ten times"],
        (row(name, options.records) for name in options.only),
    )


if __name__ == "__main__":
    main(sys.argv[1:])
