"""What the notebooks on flow-based chaos share: a comparison of methods, and the paper's figures."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter

from uqlib.chaos import Basis, Expansion, fit_expansion, latent_design
from uqlib.grid import GridModel
from uqlib.inputs import InputModel
from uqlib.report.references import Reference, simulate_all
from uqlib.report.theme import COLOURS

ERRORS = ["mean error", "std error", "NIRMSE"]
ENCLOSED = (0.95, 0.75, 0.4)  # shares of the points inside a pair plot's contours


def compare_methods(
    grid: GridModel,
    references: Mapping[str, Reference],
    models: Mapping[str, InputModel],
    basis: Basis,
    budgets: Sequence[int],
    seed: int,
    regressions: Sequence[str] = ("lasso",),
) -> Iterator[dict]:
    """One row of errors for each input model, output, number of runs and estimator.

    The estimators are Algorithm 1 with each regression, "Monte Carlo" (the plain mean and standard
    deviation of those same runs) and "Sobol" (the same, of as many Sobol points through the same map).
    """
    latent, even = (latent_design(max(budgets), basis.dim, kind, seed) for kind in ("random", "sobol"))
    for name, model in models.items():
        runs, even_runs = (simulate_all(grid, model.to_physical(design)) for design in (latent, even))
        for output, reference in references.items():
            for n in budgets:
                y, even_y = runs[output].values[:n], even_runs[output].values[:n]
                estimates = {
                    "Monte Carlo": (y.mean(axis=0), y.std(axis=0, ddof=1)),
                    "Sobol": (even_y.mean(axis=0), even_y.std(axis=0)),
                }
                for regression in regressions:
                    fit = fit_expansion(basis, latent[:n], y, regression)
                    estimates[regression] = fit.mean, fit.std
                for estimator, estimate in estimates.items():
                    labels = {
                        "output": output,
                        "runs": n,
                        "inputs": name,
                        "estimator": estimator,
                        "seed": seed,
                    }
                    yield labels | dict(zip(ERRORS, reference.error(*estimate), strict=True))


def main_methods(errors: pd.DataFrame) -> pd.DataFrame:
    """The rows of the paper's two methods and of plain sampling through the flow, with a "method" column."""
    chaos = errors[errors["estimator"] == "lasso"]
    sampling = errors[errors["estimator"].isin(["Monte Carlo", "Sobol"]) & (errors["inputs"] == "Flow")]
    named = [chaos.assign(method=chaos["inputs"] + "-PCE"), sampling.assign(method=sampling["estimator"])]
    return pd.concat(named)


def plot_convergence(errors: pd.DataFrame, ax: Axes, title: str, published: Mapping[str, float]) -> None:
    """Median NIRMSE against runs, in a band over all repeats; dotted lines are the paper's values."""
    sns.lineplot(
        errors, x="runs", y="NIRMSE", hue="method", palette=COLOURS, marker="o", ax=ax,
        estimator="median", errorbar=("pi", 100), err_kws={"alpha": 0.1, "linewidth": 0}, legend=False,
    )  # fmt: skip
    for method in errors["method"].unique():
        ax.plot([], [], "o-", color=COLOURS[method], label=method)
    for method, value in published.items():
        ax.axhline(value, color=COLOURS[method], linestyle=":", label=f"{method} in the paper")
    ax.set(xscale="log", yscale="log", title=title, xlabel="simulations")
    ax.set_xticks(errors["runs"].unique(), errors["runs"].unique())
    ax.set_xticks([], minor=True)


def plot_statistics(reference: Reference, surrogates: Mapping[str, Expansion]) -> None:
    """The mean and the standard deviation of an angle over time, above each surrogate's error in them."""
    figure, axes = plt.subplots(2, 2, figsize=(9, 5), sharex=True, height_ratios=(2, 1))
    for (top, bottom), statistic, title in zip(
        axes.T, ("mean", "std"), ("Mean", "Standard deviation"), strict=True
    ):
        truth = getattr(reference, statistic)
        top.plot(reference.time, truth, color=COLOURS["Reference"], linewidth=2.2, label="Reference")
        bottom.axhline(0, color=COLOURS["Reference"], linewidth=1)
        for (name, surrogate), dashes in zip(surrogates.items(), ("--", "-"), strict=True):
            estimate, style = getattr(surrogate, statistic), {"color": COLOURS[name], "linewidth": 1.3}
            top.plot(reference.time, estimate, dashes, label=name, **style)
            bottom.plot(reference.time, 1000 * (estimate - truth), dashes, **style)
        top.set(title=title, ylabel="angle (rad)")
        bottom.set(xlabel="time (s)", ylabel="error (mrad)")
    figure.legend(*top.get_legend_handles_labels(), loc="outside lower center", ncols=3)


def plot_pairs(data: np.ndarray, samples: Mapping[str, np.ndarray]) -> None:
    """For each model, a row: its three marginals and three pairs of inputs, drawn over the data's."""
    figure, axes = plt.subplots(len(samples), 6, figsize=(11.5, 2.05 * len(samples) + 0.4), squeeze=False)
    edges = np.linspace(0, 1, 41)
    centres = (edges[1:] + edges[:-1]) / 2

    def density(points: np.ndarray, pair: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        counts = gaussian_filter(np.histogramdd(points[:, pair], [edges, edges])[0], 0.8).T
        ordered = np.sort(counts, axis=None)[::-1]
        return counts, ordered[np.searchsorted(ordered.cumsum() / ordered.sum(), ENCLOSED)]

    for row, (name, points) in zip(axes, samples.items(), strict=True):
        for i, ax in enumerate(row[:3]):
            ax.hist(data[:, i], edges.tolist(), density=True, color="0.8", histtype="stepfilled", linewidth=0)
            ax.hist(points[:, i], edges.tolist(), density=True, color=COLOURS[name], histtype="step")
            ax.set(xlabel=rf"$\xi_{i + 1}$", yticks=[], xlim=(0, 1))
        for (i, j), ax in zip(combinations(range(3), 2), row[3:], strict=True):
            counts, levels = density(data, (i, j))
            ax.contourf(centres, centres, counts, [*levels, np.inf], colors=["0.9", "0.8", "0.68"])
            ax.contour(centres, centres, *density(points, (i, j)), colors=COLOURS[name], linewidths=1.1)
            ax.set(
                xlabel=rf"$\xi_{i + 1}$", ylabel=rf"$\xi_{j + 1}$", xlim=(0, 1), ylim=(0, 1), yticks=[0, 1]
            )
        row[0].set_ylabel("density")
    handles = [Line2D([], [], color=COLOURS[name], label=name) for name in samples]
    handles.append(Line2D([], [], color="0.8", linewidth=8, label="Data"))
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles))
