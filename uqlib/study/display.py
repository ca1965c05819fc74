"""A study's tables as HTML, for the notebook and the report. Users' text is always escaped."""

from base64 import b64encode
from html import escape

import pandas as pd
from IPython.display import HTML, display

from uqlib.study.findings import Findings

SHARES = ["share of operating points", "held-out error", "mean's surrogate error", "mean's data error"]


def percent(share: float) -> str:
    return "not defined" if pd.isna(share) else f"{100 * share:.3g}%" if share > 5e-6 else "0%"


def show(table: pd.DataFrame, if_empty: str = "") -> None:
    """Display a table, with each pair of columns "x low" and "x high" as one interval of percentages."""
    if table.empty:
        return display(HTML(f"<p><em>{escape(if_empty)}</em></p>"))
    table, headings = table.copy(), {}
    for name in [column.removesuffix(" low") for column in table if column.endswith(" low")]:
        ends = zip(table[f"{name} low"], table.pop(f"{name} high"), strict=True)
        table[f"{name} low"] = ["" if pd.isna(a) else f"{percent(a)} to {percent(b)}" for a, b in ends]
        headings[f"{name} low"] = "95% interval" if name in table else f"{name} error alone"
        if name in table:
            table[name] = table[name].map(percent)
    for name in table.columns.intersection(SHARES):
        table[name] = table[name].map(percent)
    words = {True: "yes", False: "no"}
    table = table.apply(lambda column: column.map(words) if column.dtype == bool else column).rename(
        columns=headings
    )
    with pd.option_context("display.max_colwidth", None):
        return display(HTML(table.to_html(index=False, border=0, na_rep="", float_format="{:.5g}".format)))


def show_headline(findings: Findings) -> None:
    worst, rows = findings["ranking"].iloc[0], findings["rows"].set_index("rows")["count"]
    left_out = rows[rows.index.str.startswith("left out")].sum()
    event = "cross a limit or fail" if len(findings["limits"]) else "fail"
    text = (
        f"The highest risk is that of <strong>{escape(worst['contingency'])}</strong>: "
        f"{percent(worst['risk'])} of operating points {event} "
        f"(95% interval: {percent(worst['risk low'])} to {percent(worst['risk high'])}). "
        f"That rests on {rows['used']:,} rows of data; {left_out:,} were left out."
    )
    if failed := len(findings["failed_runs"]):
        text += (
            f" <strong>{failed:,} runs failed.</strong> Statistics marked conditional leave such points out."
        )
    remarks = findings["record"].query("kind == 'remark'")["value"]
    items = "".join(f"<li>{escape(remark)}</li>" for remark in remarks)
    display(HTML(f'<p class="headline">{text}</p>' + f"<ul>{items}</ul>" * bool(items)))


def show_record(findings: Findings) -> None:
    record = findings["record"]
    show(record[~record["kind"].isin(["remark", "study file"])].head(40))
    for _, name, text in record.query("kind == 'study file'").to_numpy():
        display(HTML(f"<details><summary>{escape(name)}</summary><pre>{escape(text)}</pre></details>"))


def show_downloads(findings: Findings) -> None:
    """Links that hold the CSV files themselves, so that the page can be sent on alone."""
    links = []
    for name in findings.tables:
        content = b64encode((findings.folder / "tables" / f"{name}.csv").read_bytes()).decode()
        links.append(f'<a download="{name}.csv" href="data:text/csv;base64,{content}">{name}.csv</a>')
    display(HTML(f'<p class="downloads">{" ".join(links)}</p>'))
