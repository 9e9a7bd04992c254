"""The QUE poster's experiments, and SIFT's error: `python -m benchmarks.poster [--plots DIR]`."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from threadpoolctl import threadpool_limits

from benchmarks import poster_data
from benchmarks.markdown import print_table
from benchmarks.peers import NEIGHBOUR
from benchmarks.synthetic import ADVERSARIES, outnumbered
from quesift.robust import exact_que, fit_que, sift

Method = Callable[[np.ndarray, np.random.Generator], np.ndarray]

TRIALS = 5
DIRECTIONS = (1, 2, 3, 6, 10)
SHARPNESSES = (0.5, 1, 2, 4, 8, 16, 32, 64)
SIFT_ROWS = 4_000
SHARES, WIDTHS = (0.03, 0.05, 0.1, 0.2, 0.3), (4, 16, 64, 256, 1_024)
USUAL_SHARE, USUAL_WIDTH = 0.1, 256


def que(sharpness: float | None) -> Method:
    return lambda rows, rng: fit_que(rows, rng, sharpness=sharpness).scores(rows)


def top_eigenvector(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    exact = exact_que(rows)
    return np.square((rows - exact.centre) @ exact.basis[:, 0])


METHODS: dict[str, Method] = {
    "QUE": que(None),
    "squared distance": lambda rows, rng: np.square(rows - rows.mean(axis=0)).sum(axis=1),
    "top eigenvector": top_eigenvector,
    "Isolation Forest": lambda rows, rng: (
        -IsolationForest(random_state=rng.integers(2**31)).fit(rows).score_samples(rows)
    ),
    "local outlier factor": lambda rows, rng: (
        -LocalOutlierFactor(NEIGHBOUR).fit(rows).negative_outlier_factor_
    ),
    "nearest neighbours": lambda rows, rng: (
        NearestNeighbors(n_neighbors=NEIGHBOUR).fit(rows).kneighbors()[0][:, -1]
    ),
}


def mean_aucs(source: poster_data.Source) -> np.ndarray:
    """(directions, methods then sharpnesses), all on the same draws."""
    methods = [*METHODS.values(), *map(que, SHARPNESSES)]

    def trial(directions: int, seed: int) -> list[float]:
        rng = np.random.default_rng([directions, seed])
        rows, odd = source(rng, directions)
        return [roc_auc_score(odd, method(rows, rng)) for method in methods]

    return np.mean([[trial(k, seed) for seed in range(TRIALS)] for k in DIRECTIONS], axis=1)


def plot_directions(aucs: dict[str, np.ndarray]) -> Figure:
    figure = Figure((10, 3.1), layout="constrained")
    for axes, (name, table) in zip(figure.subplots(1, 4, sharey=True), aucs.items(), strict=True):
        for index, method in enumerate(METHODS):
            style = {"linewidth": 2.5, "zorder": 3} if method == "QUE" else {"linewidth": 1}
            axes.plot(DIRECTIONS, table[:, index], ".-", label=method, **style)
        axes.set(title=name, xlabel="outlier directions", xticks=DIRECTIONS)
    figure.axes[0].set_ylabel("ROC AUC")
    return _with_legend(figure)


def plot_sharpness(aucs: dict[str, np.ndarray]) -> Figure:
    figure = Figure((10, 4.8), layout="constrained")
    grid = figure.subplots(2, 4, sharex=True)
    for row, rival in zip(grid, ("top eigenvector", "squared distance"), strict=True):
        for axes, table in zip(row, aucs.values(), strict=True):
            gains = table[:, len(METHODS) :] - table[:, [list(METHODS).index(rival)]]
            for directions, gain in list(zip(DIRECTIONS, gains, strict=True))[::2]:
                axes.semilogx(SHARPNESSES, gain, ".-", label=f"outlier directions: {directions}")
            axes.axhline(0, color="grey", linewidth=0.7)
        row[0].set_ylabel(f"AUC gain over\n{rival}")
    for top, bottom, name in zip(*grid, aucs, strict=True):
        top.set_title(name)
        bottom.set_xticks(SHARPNESSES[1::2], map(str, SHARPNESSES[1::2]))
        bottom.set_xlabel("sharpness")
        bottom.minorticks_off()
    return _with_legend(figure)


def sift_means(adversary: str, share: float, width: int) -> np.ndarray:
    """The best mean's error, the list's length, and the error of the normal rows' own mean."""

    def trial(seed: int) -> tuple[float, float, float]:
        rng = np.random.default_rng(seed)
        rows, normal = outnumbered(rng, ADVERSARIES[adversary], SIFT_ROWS, width, share)
        errors = np.linalg.norm(sift(rows, share, rng).means, axis=1)
        return errors.min(), len(errors), np.linalg.norm(rows[normal].mean(axis=0))

    return np.mean([trial(seed) for seed in range(TRIALS)], axis=0)


def plot_sift() -> Figure:
    figure = Figure((10, 3.1), layout="constrained")
    panels = figure.subplots(1, 4)
    sweeps = [
        (f"min_share (d = {USUAL_WIDTH})", SHARES, [(share, USUAL_WIDTH) for share in SHARES]),
        (f"d (min_share = {USUAL_SHARE})", WIDTHS, [(USUAL_SHARE, width) for width in WIDTHS]),
    ]
    for errors, lengths, (name, ticks, cases) in zip(panels[:2], panels[2:], sweeps, strict=True):
        for adversary, marker in zip(ADVERSARIES, "os^x+", strict=True):
            table = np.array([sift_means(adversary, *case) for case in cases])
            errors.semilogx(ticks, table[:, 0], marker=marker, fillstyle="none", label=adversary)
            lengths.semilogx(ticks, table[:, 1], marker=marker, fillstyle="none")
        shares = np.array([share for share, _ in cases])
        errors.plot(ticks, table[:, 2], "k:", label="knowing the labels")
        errors.plot(ticks, shares**-0.5, "k--", label="1/√min_share; 2/min_share")
        lengths.plot(ticks, 2 / shares, "k--")
        for axes, title in ((errors, "error of the best mean"), (lengths, "means on the list")):
            axes.set(title=title, xlabel=name, ylim=(0, None))
            axes.set_xticks(ticks, map(str, ticks))
            axes.minorticks_off()
    return _with_legend(figure)


def _with_legend(figure: Figure) -> Figure:
    lines, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(lines, labels, loc="outside lower center", ncols=7, frameon=False, fontsize=8)
    return figure


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.poster", description=__doc__)
    parser.add_argument("--plots", type=Path, default=Path("docs/images"), help="where to save")
    folder = parser.parse_args(arguments).plots
    folder.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        aucs = {
            "synthetic, spread 0.1": mean_aucs(poster_data.synthetic(0.1)),
            "synthetic, spread 1": mean_aucs(poster_data.synthetic(1)),
            "text": mean_aucs(poster_data.text()),
            "images": mean_aucs(poster_data.images()),
        }
        figures = {
            "que-directions": plot_directions(aucs),
            "que-sharpness": plot_sharpness(aucs),
            "sift": plot_sift(),
        }
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=90)
    print_table(
        ["mean ROC AUC", *aucs],
        (
            [method, *(f"{table[:, index].mean():.3f}" for table in aucs.values())]
            for index, method in enumerate(METHODS)
        ),
    )


if __name__ == "__main__":
    main(sys.argv[1:])
