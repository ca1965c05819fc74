"""The figures of a study's report, drawn from its tables."""

import textwrap

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from uqlib.study.findings import Findings

MOST_INPUTS, MOST_CONTINGENCIES, MOST_OUTPUTS = 6, 5, 12  # drawn; the tables hold them all
BANDS = (("1%", "99%", 0.15), ("5%", "95%", 0.3), ("25%", "75%", 0.5))
RESULT, LIMIT, DATA = "C0", "C1", "0.55"
FITTED = {"flow": "C0", "copula": "C1"}  # in the notebooks' theme, these methods' own colours


def _plain(text: str, width: int = 36) -> str:
    """A user's name as a label: wrapped, and never read as mathematics."""
    return textwrap.fill(text, width, max_lines=3, placeholder="…").replace("$", r"\$")


def _panels(count: int, columns: int = 2, height: float = 2.5) -> list[Axes]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = plt.figure(figsize=(9, 0.5 + height * rows))
    return [figure.add_subplot(rows, columns, n + 1) for n in range(count)]


def _bars(axes: Axes, table: pd.DataFrame, label: str, value: str) -> None:
    """Horizontal bars of a share, with its interval."""
    places = np.arange(len(table))
    axes.barh(places, table[value], height=0.6, color=RESULT, alpha=0.6, label="estimate")
    axes.hlines(places, table[f"{value} low"], table[f"{value} high"], color="black", label="95% interval")
    axes.set_yticks(places, [_plain(name) for name in table[label]])
    axes.set_ylim(len(table) - 0.4, -0.6)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(False, axis="y")


def _show(title: str = "") -> None:
    """Finish a figure with one legend for its panels."""
    figure = plt.gcf()
    legend: dict[str, Artist] = {}
    for panel in figure.axes:
        handles, labels = panel.get_legend_handles_labels()
        legend.update(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=len(legend))
    if title:
        figure.suptitle(_plain(title, 90), fontweight="bold")
    plt.show()


def plot_ranking(findings: Findings) -> None:
    ranking = findings["ranking"].head(30)
    (axes,) = _panels(1, 1, 0.8 + 0.4 * len(ranking))
    _bars(axes, ranking, "contingency", "risk")
    axes.set(xlabel="operating points that cross a limit or fail", xlim=(0, None))
    _show()


def plot_data(findings: Findings) -> None:
    """Each input's distribution, each pair's scatter, and the failed runs among them."""
    points, failed = findings["points"], findings["failed_runs"]
    names = [name for name in points if name != "source"][:MOST_INPUTS]
    kind = points["source"].iloc[-1]
    data, fitted = (points[points["source"] == source] for source in ("data", kind))
    colour, size = FITTED[kind], min(9, 2.6 * len(names) + 1.5)
    grid = plt.subplots(len(names), len(names), figsize=(size, 0.85 * size), squeeze=False, sharex="col")[1]
    for (i, j), axes in np.ndenumerate(grid):
        x, y = names[j], names[i]
        if i == j:
            edges = np.histogram_bin_edges(points[x], 25)
            axes.hist(data[x], edges, color=DATA, alpha=0.6, label="data")
            axes.hist(fitted[x], edges, color=colour, histtype="step", label=f"fitted {kind}")
            axes.set_yticks([])
        elif i > j:
            axes.scatter(data[x], data[y], s=5, color=DATA, linewidths=0)
            axes.scatter(fitted[x], fitted[y], s=3, color=colour, alpha=0.5, linewidths=0)
            if len(failed):
                axes.scatter(failed[x], failed[y], s=14, color="black", marker="x", label="failed run")
        axes.set_visible(i >= j)
        axes.set(xlabel=_plain(x, 20) * (i == len(names) - 1), ylabel=_plain(y, 20) * (j == 0 < i))
    _show()


def plot_fans(findings: Findings) -> None:
    """For each of the riskiest contingencies, each output's quantiles over time, with its limits."""
    limits = findings["limits"]
    for contingency, outputs in _riskiest(findings, "statistics", "mean"):
        panels = _panels(len(outputs))
        for axes, (output, table) in zip(panels, outputs, strict=True):
            for low, high, opacity in BANDS:
                label = f"{low} to {high}"
                axes.fill_between(
                    table["time"], table[low], table[high], color=RESULT, alpha=opacity, lw=0, label=label
                )
            axes.plot(table["time"], table["mean"], color="black", lw=1, label="mean")
            for limit in limits.to_dict("records"):
                if (limit["contingency"], limit["output"]) == (contingency, output):
                    axes.hlines(limit["limit"], limit["start"], limit["end"], LIMIT, "dashed", label="limit")
            unit = table["unit"].iloc[0]
            axes.set(xlabel="time [s]", ylabel=_plain(f"{output} [{unit}]" if unit else output, 24))
            axes.ticklabel_format(useOffset=False)
        _show(_title(contingency, table))


def plot_attribution(findings: Findings) -> None:
    """For each of the riskiest contingencies, the largest shares of each output's variance."""
    for contingency, outputs in _riskiest(findings, "attribution", "share"):
        count = min(len(outputs[0][1]), 10)
        panels = _panels(len(outputs), height=0.8 + 0.25 * count)
        for axes, (output, table) in zip(panels, outputs, strict=True):
            _bars(axes, table.nlargest(count, "share").sort_index(), "input", "share")
            axes.set(xlabel=_plain(f"share of the variance of {output}", 45), xlim=(0, 1))
        _show(_title(contingency, table))


def _riskiest(findings: Findings, name: str, value: str) -> list[tuple[str, list[tuple[str, pd.DataFrame]]]]:
    """A table's parts by contingency and output, without those where `value` is undefined."""
    table = findings[name].dropna(subset=value)
    groups = list(table.groupby("contingency", sort=False))[:MOST_CONTINGENCIES]
    return [(title, list(part.groupby("output", sort=False))[:MOST_OUTPUTS]) for title, part in groups]


def _title(contingency: str, table: pd.DataFrame) -> str:
    return contingency + " (only operating points that do not fail)" * bool(table["conditional"].any())
