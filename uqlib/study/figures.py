"""The figures of a study's report, drawn from its tables."""

import math
from collections.abc import Iterator
from html import escape
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, DayLocator
from matplotlib.ticker import MaxNLocator, PercentFormatter

from uqlib.propagation.figure import BAND_LEVELS, draw_bands
from uqlib.study.display import BLUE, as_table, show_html
from uqlib.study.drawing import GREY, VERMILION, image, legend, panel, styled, wide_image
from uqlib.study.findings import Findings
from uqlib.study.selection import MOST_ROWS, drawn_contingencies, telling_rows

MOST_INPUTS, MOST_OUTPUTS, MOST_SHARES = 6, 12, 10  # drawn; the tables hold them all
MOST_COLUMNS = 366  # of a calendar; more would be under a pixel wide, and an insecure hour could vanish
FITTED = {"flow": BLUE, "copula": VERMILION}  # in the notebooks' theme, these methods' own colours
COUNTS = LinearSegmentedColormap.from_list("counts", ["#F2A65A", VERMILION, "#4A1030"])
BINS, HOURS_IN_A_DAY = 25, 24


def _show(panels: list[str], under: str = "", title: str = "") -> None:
    """Panels stand side by side as far as the page's width allows."""
    caption = f"<figcaption>{escape(title)}</figcaption>" if title else ""
    show_html(f'<figure>{caption}<div class="panels">{"".join(panels)}</div>{under}</figure>')


@styled()
def plot_ranking(findings: Findings) -> None:
    """Every contingency's risk, where more of them have one than the table shows."""
    ranking = findings["ranking"]
    if (at_risk := (ranking["risk"] > 0).sum()) <= MOST_ROWS:
        return
    axes, edges = panel("contingencies, by rank", "risk"), np.arange(len(ranking) + 1) + 0.5
    axes.stairs(
        ranking["risk high"], edges, baseline=ranking["risk low"], fill=True, alpha=0.3, label="95% interval"
    )
    axes.stairs(ranking["risk"], edges, baseline=None, color="black", label="risk")
    axes.set(xlim=edges[[0, -1]], ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    description = f"Risk against rank: {at_risk:,} of {len(ranking):,} contingencies have a risk above zero."
    show_html(f"<figure>{wide_image(axes, description)}{legend([axes])}</figure>")


@styled()
def plot_calendar(findings: Findings) -> None:
    """How many contingencies are insecure at each hour of each day; or in each row, if rows have no dates."""
    insecure = telling_rows(findings)
    if insecure.empty:
        return
    settings = findings["record"].query("kind == 'setting'").set_index("name")["value"]
    if "first time" in settings and insecure["time"].notna().any():
        axes, layout = _calendar(insecure, settings), "A calendar of days by hours"
    else:
        axes, layout = _by_row(insecure), "The data's rows in order"
    description = f"{layout}, with the number of contingencies insecure at each: "
    description += f"one or more in {insecure['row'].nunique():,} rows."
    show_html(f"<figure>{wide_image(axes, description)}</figure>")


def _by_row(insecure: pd.DataFrame) -> Axes:
    axes, counts = panel("row of the data", "contingencies insecure"), insecure["row"].value_counts()
    rows = math.ceil((counts.index.max() + 1) / MOST_COLUMNS)  # in one line
    counts = counts.groupby(counts.index // rows * rows).max()
    axes.vlines(counts.index, 0, counts, color=VERMILION)
    axes.set_ylim(0, None)
    axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    return axes


def _calendar(insecure: pd.DataFrame, settings: pd.Series) -> Axes:
    first, last = (pd.Timestamp(settings[key]).normalize() for key in ("first time", "last time"))
    spacing = np.nan_to_num(float(settings["hours between times"]), nan=HOURS_IN_A_DAY)
    span = (last - first).days + 1
    hours, days = int(np.clip(spacing, 1, HOURS_IN_A_DAY)), math.ceil(span / MOST_COLUMNS)  # in one cell
    counts = insecure.groupby("time")["contingency"].nunique()
    cells = counts.groupby([counts.index.hour // hours, (counts.index - first).days // days]).max().unstack()
    cells = cells.reindex(
        index=range(math.ceil(HOURS_IN_A_DAY / hours)), columns=range(math.ceil(span / days))
    )

    axes = panel(f"day, from {first:%Y-%m-%d}", _labelled("hour of the day", f"{first:%Z}"))
    axes.grid(False)
    dates = pd.date_range(first, periods=cells.shape[1] + 1, freq=f"{days}D")
    scale = {"cmap": COUNTS, "vmin": 0.5, "vmax": counts.max() + 0.5}
    mesh = axes.pcolormesh(dates, hours * np.arange(len(cells) + 1), cells, rasterized=True, **scale)
    if counts.max() > 1:
        ticks = MaxNLocator("auto", integer=True)
        axes.figure.colorbar(mesh, label="contingencies insecure", ticks=ticks, pad=0.02, fraction=0.03)
    locator = (
        AutoDateLocator(minticks=2, maxticks=6) if span > 2 else DayLocator()
    )  # hours are the other axis
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))
    axes.set_yticks(range(0, HOURS_IN_A_DAY + 1, 6))
    return axes


@styled()
def plot_rules(findings: Findings) -> None:
    """For each limit, the contingency that crosses it most: its worst values against the rule's quantity."""
    if findings["conditions"].empty:
        return
    keys, drawn, panels = ["contingency", "criterion"], [], []
    rules, limits = (findings[name].groupby(keys).first() for name in ("rules", "limits"))
    for key, points in list(findings["conditions"].groupby(keys, sort=False))[:MOST_OUTPUTS]:
        rule, limit = rules.loc[key], limits.loc[key]
        quantity = _spelt_out(findings, rule["quantity"])
        is_relative = "of its first value" in key[1]
        worst = _labelled(_extreme_of(limit), "share of its first value" if is_relative else limit["unit"])
        axes = panel(quantity, worst)
        _scatter(axes, points[~points["crosses"]], "x", "worst", color=GREY, label="within")
        _scatter(axes, points[points["crosses"]], "x", "worst", color=VERMILION, marker="x", label="crosses")
        axes.axhline(limit["limit"], color=VERMILION, ls="dashed", lw=1, label="limit")
        axes.axvline(rule["threshold"], color="black", ls="dotted", lw=1, label="rule's threshold")
        picture = image(axes, f"Scatter plot of {worst} against {quantity}. Rule: {rule['rule']}.")
        panels.append(f'<div><p class="caption">{escape(key[0])}</p>{picture}</div>')
        drawn.append(axes)
    _show(panels, legend(drawn))


@styled()
def plot_data(findings: Findings) -> None:
    """Each input's distribution, each pair's scatter, and the failed runs among them."""
    points, failed = findings["points"], findings["failed_runs"]
    names = [name for name in points if name != "source"][:MOST_INPUTS]
    labels, kind = {name: _spelt_out(findings, name) for name in names}, points["source"].iloc[-1]
    data, fitted = (points[points["source"] == source] for source in ("data", kind))
    ranking = findings["ranking"]
    failed = failed[failed["contingency"].isin(ranking["contingency"][ranking["failing"] < 1])]
    failed = failed.drop_duplicates(names).head(len(data))
    drawn = {}
    for name in names:
        axes, edges = panel(labels[name], "points drawn"), np.histogram_bin_edges(points[name], BINS).tolist()
        axes.hist(data[name], edges, color=GREY, alpha=0.6, histtype="stepfilled", label="data")
        axes.hist(fitted[name], edges, color=FITTED[kind], histtype="step", label=f"fitted {kind}")
        drawn[axes] = f"Histogram of {labels[name]}, in the data and in the fitted {kind}."
    for x, y in combinations(names, 2):
        axes = panel(labels[x], labels[y])
        _scatter(axes, data, x, y, color=GREY)
        _scatter(axes, fitted, x, y, color=FITTED[kind], alpha=0.4)
        if len(failed):
            _scatter(axes, failed, x, y, color="black", marker="x", label="failed run")
        drawn[axes] = (
            f"Scatter plot of {labels[y]} against {labels[x]}, in the data and in the fitted {kind}."
        )
    _show([image(*each) for each in drawn.items()], legend(list(drawn)))


@styled()
def plot_fans(findings: Findings) -> None:
    """For each of the riskiest contingencies, each output's quantiles over time, with its limits."""
    for contingency, title, outputs in _riskiest(findings, "statistics", "mean"):
        limits = [row for row in findings["limits"].to_dict("records") if row["contingency"] == contingency]
        drawn = {}
        for output, table in outputs:
            unit = table["unit"].iloc[0]
            axes = panel("time [s]", label := _labelled(output, unit))
            draw_bands(axes, table["time"], table["mean"], {p: table[f"{p:.0%}"] for p in BAND_LEVELS})
            for limit in limits:
                if output in (limit["output"], _extreme_of(limit)) and limit["unit"] == unit:
                    _draw_limit(axes, limit)
            drawn[axes] = (
                f"Mean and bands of {label} over time. "
                f"The outer band stays between {table['1%'].min():.4g} and {table['99%'].max():.4g}."
            )
        _show([image(*each) for each in drawn.items()], legend(list(drawn)), title)


def _draw_limit(axes: Axes, limit: dict[str, Any]) -> None:
    """A brief crossing of a limit that must last is no breach, so that kind looks different."""
    lasting = " for over " in limit["criterion"].removeprefix(limit["output"])
    style, label = ("dotted", "limit, if it lasts") if lasting else ("dashed", "limit")
    axes.plot([limit["start"], limit["end"]], [limit["limit"]] * 2, color=VERMILION, ls=style, label=label)


def plot_attribution(findings: Findings) -> None:
    """For each of the riskiest contingencies, the largest shares of each output's variance."""
    errors = findings["inputs"].query("kind == 'error'")["input"]
    names = {name: f"{name} forecast error" for name in errors}
    for _, title, outputs in _riskiest(findings, "attribution", "share"):
        panels = []
        for output, table in outputs:
            top = table.nlargest(MOST_SHARES, "share").sort_index().replace({"input": names})
            shares = as_table(top[["input", "share", "share low", "share high"]], bar="share", full=1)
            panels.append(f'<div class="shares"><p class="caption">{escape(output)}</p>{shares}</div>')
        _show(panels, title=title)


def _riskiest(findings: Findings, name: str, value: str) -> Iterator[tuple[str, str, list[Any]]]:
    """Each drawn contingency, its title, and a table's parts by output, where `value` is defined."""
    table = findings[name]
    drawn = drawn_contingencies(findings["ranking"], findings["statistics"])
    if not drawn:
        show_html("<p><em>Too few runs reached their end for this.</em></p>")
    for contingency in drawn:
        if len(part := table[table["contingency"] == contingency].dropna(subset=value)):
            note = " (only operating points that do not fail)" if part["conditional"].any() else ""
            yield contingency, contingency + note, list(part.groupby("output", sort=False))[:MOST_OUTPUTS]


def _scatter(axes: Axes, points: pd.DataFrame, x: str, y: str, marker: str = ".", **style: Any) -> None:
    edge = 0.7 if marker == "x" else 0
    axes.plot(points[x], points[y], ls="none", marker=marker, ms=4, mew=edge, rasterized=True, **style)


def _spelt_out(findings: Findings, heading: str) -> str:
    """An axis says that an input is a forecast error, where a table's heading has only "error"."""
    for name, unit in findings["inputs"].query("kind == 'error'")[["input", "unit"]].to_numpy():
        if heading == f"{name} error [{unit}]":
            return f"{name} forecast error [{unit}]"
    return heading


def _extreme_of(limit: Any) -> str:
    return f"{'highest' if limit['direction'] == 'above' else 'lowest'} {limit['output']}"


def _labelled(name: str, unit: str) -> str:
    return f"{name} [{unit}]" if unit else name
