"""A study's tables as HTML, for the notebook and the report. Users' text is always escaped."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from html import escape

import numpy as np
import pandas as pd
from IPython.display import HTML, display

from uqlib.study.findings import Findings
from uqlib.study.headline import headline, percent
from uqlib.study.selection import LEAST_SHARE, MOST_ROWS, always_insecure

SHARES = ["share of operating points", "unsolved", "undecided", "ended early", "hit rate", "precision"]
SHARES += ["target", "risk without", "risk with", "rows capped", "energy lost"]
MOST_EMBEDDED_BYTES = 2_000_000  # a larger file is linked, so that the page can still be sent by mail
LONG = 20  # characters, past which a column of text may break anywhere
WIDEST = 14  # characters that any other column is given on a phone
BLUE = "#0072B2"

_collected: ContextVar[list[str]] = ContextVar("collected")


@contextmanager
def collecting() -> Iterator[list[str]]:
    """Gather what is shown meanwhile, in place of displaying it."""
    pieces: list[str] = []
    token = _collected.set(pieces)
    try:
        yield pieces
    finally:
        _collected.reset(token)


def show_html(html: str) -> None:
    if (pieces := _collected.get(None)) is None:
        display(HTML(html))
    else:
        pieces.append(html)


def show(
    findings: Findings,
    name: str,
    columns: Sequence[str] = (),
    *,
    details: Sequence[str] = (),
    rows: pd.DataFrame | None = None,
    bar: str = "",
    if_empty: str = "",
) -> None:
    """Display a table, or chosen `rows` of it, with a link to all of it as CSV.

    `columns` decide the matter. `details` follow them, and go under each row on a phone.
    """
    table = findings[name] if rows is None else rows
    if table.empty:
        if if_empty:
            show_html(f"<p><em>{escape(if_empty)}</em></p>")
        return
    shown = table.filter([*columns, *details]) if columns else table
    if "criterion" not in shown or rows is None:  # where rows are chosen by criterion, each has one at least
        shown = shown.head(MOST_ROWS)
    count = f"{len(shown):,} of {len(findings[name]):,} rows. " if len(shown) < len(findings[name]) else ""
    html = as_table(shown, details, bar)
    show_html(f'<div class="table">{html}</div><p class="download">{count}{_link(findings, name)}</p>')


def as_table(table: pd.DataFrame, details: Sequence[str] = (), bar: str = "", full: float = 0) -> str:
    """`bar` names a share to draw with its interval. It spans `full`, or else the highest interval."""
    table = table.replace("", None).dropna(axis=1, how="all")
    heads, cells = [], []
    for name, heading, texts in _in_words(table):
        longest = max(map(len, texts))
        is_text = table[name].dtype.kind == "O"
        kind = ("long" if longest > LONG else "short") if is_text else "number"
        room = f'style="--characters: {min(WIDEST, max(longest, *map(len, heading.split())))}"'
        mark = f'class="{kind} detail"' if name in details else f'class="{kind}" {room}'
        label = f' data-label="{escape(heading)}"' if name in details else ""
        heads.append(f'<th scope="col" {mark}>{escape(heading)}</th>')
        cells.append([f"<td {mark}{label}>{escape(text)}</td>" for text in texts])
        if name == f"{bar} low":
            ends = table[[bar, f"{bar} low", f"{bar} high"]].fillna(0).to_numpy()
            heads.append('<td class="bar"></td>')
            cells.append([_bar(*row) for row in np.clip(ends / (full or ends.max() or 1), 0, 1)])
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in zip(*cells, strict=True))
    return f"<table><thead><tr>{''.join(heads)}</tr></thead><tbody>{body}</tbody></table>"


def _in_words(table: pd.DataFrame) -> Iterator[tuple[str, str, list[str]]]:
    """Each column's name, heading and cells. The columns "x low" and "x high" become one interval."""
    for name, column in table.items():
        heading, stem = name, name.removesuffix(" low")
        if name.endswith(" high"):
            continue
        if name != stem:
            heading = "95% interval" if stem in table else f"{stem} error alone"
            high = table[f"{stem} high"]
            texts = column.map(percent) + " to " + high.map(percent)
            if stem not in table:
                texts = texts.where(high - column > LEAST_SHARE, "none")
        elif name in SHARES or f"{name} low" in table:
            texts = column.map(percent)
        elif column.dtype.kind == "b":
            texts = column.map({True: "yes", False: "no"})
        elif column.dtype.kind == "M":
            texts = column.dt.strftime("%Y-%m-%d %H:%M %Z").str.strip()
        elif column.dtype.kind in "iuf" and name != "row":
            texts = column.map(_number)
        else:
            texts = column.map(str)
        yield name, heading, texts.where(column.notna(), "").tolist()


def _number(value: float) -> str:
    return f"{value:,.0f}" if 10_000 <= abs(value) < 1e12 else f"{value:,.5g}"


def _bar(share: float, low: float, high: float) -> str:
    """It repeats the cells before it, so a screen reader skips it."""
    return (
        '<td class="bar"><svg width="100" height="12" aria-hidden="true">'
        f'<rect width="{share:.1%}" height="12" fill="{BLUE}" opacity=".55"/>'
        f'<line x1="{low:.1%}" x2="{high:.1%}" y1="6" y2="6" stroke="currentColor" stroke-width="1.5"/>'
        "</svg></td>"
    )


def _link(findings: Findings, name: str) -> str:
    """It holds the file itself where that is small, so that the page can be sent on alone."""
    path = findings.folder / "tables" / f"{name}.csv"
    if findings.results:  # a notebook that ran the study, which has the tables themselves
        return f'<code>findings["{name}"]</code>'
    if (size := path.stat().st_size) > MOST_EMBEDDED_BYTES:
        target = f"tables/{name}.csv"
        return (
            f'<a download="{name}.csv" href="{target}">{target}</a> ({size / 1e6:,.0f} MB, beside this page)'
        )
    target = f"data:text/csv;base64,{b64encode(path.read_bytes()).decode()}"
    return f'<a download="{name}.csv" href="{target}">{name}.csv</a>'


def show_link(findings: Findings, name: str) -> None:
    show_html(f'<p class="download">{_link(findings, name)}</p>')


def show_headline(findings: Findings) -> None:
    show_html(headline(findings))


def show_ranking(findings: Findings) -> None:
    """Contingencies that are always insecure are tied, and so are those that never are: both stand apart."""
    ranking = findings["ranking"]
    always = always_insecure(ranking)
    never = ranking[["risk", "unsolved", "undecided"]].sum(axis=1) <= LEAST_SHARE
    ranked = ranking[~always & ~never].dropna(subset="risk")
    columns = ["contingency", "risk", "risk low", "risk high", "insecure per year"]
    details = ["settled", "driven by"] if len(ranking) > 1 else ["driven by"]
    show(findings, "ranking", columns, details=details, rows=ranked, bar="risk")
    if always.any():
        show_html("<h3>Insecure at every operating point</h3>")
        show(findings, "ranking", ["contingency", "driven by", "insecure per year"], rows=ranking[always])
    if len(secure := ranking[never].dropna(subset="risk")):
        show_html(
            f"<p>No insecure operating point was found under {len(secure):,} of the {len(ranking):,} "
            f"contingencies. Their intervals reach {percent(secure['risk high'].max())}.</p>"
        )
    if ranked.empty and not always.any():
        show_link(findings, "ranking")


def show_record(findings: Findings) -> None:
    record = findings["record"]
    if items := "".join(f"<li>{escape(text)}</li>" for text in record.query("kind == 'remark'")["value"]):
        show_html(f"<ul>{items}</ul>")
    for kind in ("setting", "version"):
        rows = record[record["kind"] == kind].rename(columns={"name": kind})
        show_html(f'<div class="table">{as_table(rows[[kind, "value"]])}</div>')
    show_link(findings, "record")
    for _, name, text in record.query("kind == 'study file'").to_numpy():
        show_html(f"<h3>{escape(name)}</h3><pre>{escape(text)}</pre>")
