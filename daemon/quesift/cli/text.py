"""Words for a person to read. On a terminal, users' text must stay text."""

from quesift.monitoring.logs import printable


def say(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", flush=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(milliseconds: float) -> str:
    """In its two largest units, such as 1h 5m."""
    seconds = round(abs(milliseconds) / 1000)
    parts = [seconds // 86400, seconds // 3600 % 24, seconds // 60 % 60, seconds % 60]
    lead = next((index for index, part in enumerate(parts) if part), 3)
    shown = list(zip(parts, "dhms", strict=True))[lead : lead + 2]
    text = " ".join(f"{part}{unit}" for part, unit in shown if part)
    return ("-" * (milliseconds < 0) + text) if text else "0s"
