"""Writes docs/images/report.png: the top of a backtest's report on the demo's example traffic.

Run `python -m docs.make_report_image`. It needs Chromium or Chrome on PATH.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from quesift.cli.traffic import example_traffic

RECORDS = 20_000
START = 1_767_268_800
PER_SECOND = 20
WINDOW = "1200,1052"


def write_traffic(path: Path) -> None:
    """The generator knows which records it disturbed, so they are labelled."""
    labelled = (
        json.loads(value) | {"incident": affected}
        for chunk in example_traffic(RECORDS)
        for value, affected in zip(chunk.values, chunk.affected.tolist(), strict=True)
    )
    with path.open("w") as file:
        for index, record in enumerate(labelled):
            print(json.dumps(record | {"time": START + index / PER_SECOND}), file=file)


def photograph(page: Path, image: Path, window: str = WINDOW) -> None:
    browser = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if browser is None:
        sys.exit("Put chromium or google-chrome on PATH.")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    with TemporaryDirectory() as profile:
        subprocess.run(
            [
                *(browser, "--headless", "--no-first-run", "--hide-scrollbars"),
                *(f"--disable-{feature}" for feature in quiet),
                # Chromium will not start as root with its sandbox on.
                *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
                *(f"--user-data-dir={profile}", f"--window-size={window}"),
                *("--force-device-scale-factor=1.5", f"--screenshot={image}", page.as_uri()),
            ],
            check=True,
            capture_output=True,
        )


def main() -> None:
    with TemporaryDirectory() as folder:
        traffic, page = Path(folder, "example-traffic.jsonl"), Path(folder, "report.html")
        write_traffic(traffic)
        subprocess.run(
            [
                *(sys.executable, "-m", "quesift", "score", traffic, "--report", page),
                *("--label", "incident", "--set", "input.timestamp=time"),
            ],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        photograph(page, Path(__file__).resolve().parent / "images" / "report.png")


if __name__ == "__main__":
    main()
