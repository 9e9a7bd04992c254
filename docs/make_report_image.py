"""Writes docs/images/report.png: the top of a backtest's report on an invented fleet.

Run `python -m docs.make_report_image`. It needs Chromium or Chrome on PATH.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

WINDOW = "1200,1640"
TIMES = pd.date_range("2025-03-03", periods=28 * 288, freq="5min")
HOSTS = ["web-1", "web-2", "web-3", "api-1", "api-2", "db-1"]
FAULTS = [
    ("Cache cold", "web-2", "2025-03-19 13:10", "2h", {"latency_ms": 1.6, "cpu": 1.3}),
    ("Dropped from the balancer", "api-1", "2025-03-24 14:00", "3h", {"requests": 0.4, "cpu": 0.5}),
    ("Backup overran", "db-1", "2025-03-27 02:30", "90min", {"cpu": 2.2}),
]
"""Each multiplies some of a host's metrics for a while."""


def write_fleet(history: Path, known: Path) -> None:
    """Four weeks of hosts that are busy by day and quieter at weekends."""
    rng, hosts, incidents = np.random.default_rng(0), {}, []
    day = 0.5 - 0.5 * np.cos(2 * np.pi * (TIMES.hour + TIMES.minute / 60 - 3) / 24)
    load = 0.25 + 0.75 * day.to_numpy() * np.where(TIMES.day_of_week >= 5, 0.6, 1)
    for host in HOSTS:
        usual = {"requests": 900 * load, "cpu": 8 + 50 * load, "latency_ms": 70 + 40 * load}
        noise = rng.normal(1, 0.035, (len(TIMES), len(usual)))
        hosts[host] = pd.DataFrame(usual, TIMES) * noise * rng.uniform(0.8, 1.2)
    for name, host, start, length, factors in FAULTS:
        end = pd.Timestamp(start) + pd.Timedelta(length)
        hosts[host].loc[start:end, list(factors)] *= list(factors.values())
        incidents.append({"start": start, "end": end, "host": host, "name": name})
    pd.concat(hosts, names=["host", "time"]).sort_index(level="time").round(1).to_csv(history)
    pd.DataFrame(incidents).to_csv(known, index=False)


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
        history, known, page = (Path(folder, name) for name in ("history.csv", "known", "a.html"))
        write_fleet(history, known)
        subprocess.run(
            [
                *(sys.executable, "-m", "quesift", "score", history, "--report", page),
                *("--known", known, "--set", "input.entity=host"),
            ],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        photograph(page, Path(__file__).resolve().parent / "images" / "report.png")


if __name__ == "__main__":
    main()
