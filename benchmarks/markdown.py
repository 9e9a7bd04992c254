"""The tables that the benchmarks print."""

from collections.abc import Iterable, Sequence


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as soon as it is measured."""
    _print_row(heading)
    _print_row(["---"] * len(heading))
    for row in rows:
        _print_row(row)
    print()


def _print_row(cells: Sequence[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
