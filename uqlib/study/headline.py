"""A study's answer in a few sentences of HTML, for the first screen of its report."""

from html import escape

import pandas as pd

from uqlib.study.findings import Findings
from uqlib.study.selection import LEAST_SHARE, always_insecure, sometimes_insecure

MOST_REMARKS = 3  # the record lists them all


def percent(share: float) -> str:
    if pd.isna(share):
        return "not defined"
    if share <= LEAST_SHARE:
        return "0%"
    text = f"{100 * share:.3g}%"
    return ">99.9%" if text == "100%" and share <= 1 - LEAST_SHARE else text


def headline(findings: Findings) -> str:
    ranking = findings["ranking"]
    if ranking["risk"].isna().all():
        return _box("No operating point can start, so no contingency has a risk.", {}) + _notes(findings)
    always, others = ranking[always_insecure(ranking)], ranking[~always_insecure(ranking)]
    if sometimes_insecure(ranking).any():
        answer = _riskiest(others.iloc[0], "Of the others, " if len(always) else "")
        facts = _driver(findings, others.iloc[0]) | {"Ranking": _how_settled(others)}
    elif len(always):
        answer = "No other was found insecure at any." if len(others) else ""
        facts = _driver(findings, always.iloc[0])
        if len(always) > 1:
            by_rate = "rate per year" in ranking
            facts["Ranking"] = "Their rates alone order them." if by_rate else "Not settled: they are tied."
    else:
        reach = percent(ranking["risk high"].max())
        answer = f"No operating point was found insecure under any contingency (95% intervals reach {reach})."
        facts = {}
    if len(always):
        answer = f"{_always(always)} {answer}"
    facts |= _extent(findings) | _caps(findings["caps"]) | {"Intervals": _intervals(findings)}
    return _box(answer, facts) + _notes(findings)


def _box(answer: str, facts: dict[str, str]) -> str:
    items = "".join(f"<dt>{topic}</dt><dd>{text}</dd>" for topic, text in facts.items())
    return f'<div class="headline"><p>{answer}</p><dl>{items}</dl></div>'


def _name(text: str) -> str:
    """Isolated, or a name in Arabic or Hebrew would reverse the numbers beside it."""
    return f"<bdi>{escape(text)}</bdi>"


def _always(always: pd.DataFrame) -> str:
    if len(always) == 1:
        name = _name(always["contingency"].iloc[0])
        return f"<strong>{name}</strong> is insecure at every operating point."
    return f"<strong>{len(always):,} contingencies</strong> are insecure at every operating point."


def _riskiest(first: pd.Series, opening: str) -> str:
    measure = "has the highest risk"
    if "rate per year" in first:
        measure = f"strikes at an insecure point most often, {first['insecure per year']:.3g} times a year"
    return (
        f"{opening}<strong>{_name(first['contingency'])}</strong> {measure}: "
        f"<strong>{percent(first['risk'])}</strong> of operating points are insecure under it "
        f"(95% interval: {percent(first['risk low'])} to {percent(first['risk high'])})."
    )


def _driver(findings: Findings, first: pd.Series) -> dict[str, str]:
    """The commonest cause under one contingency, and the rule for it if that is a limit."""
    cause, name, rules = first["driven by"], first["contingency"], findings["rules"]
    text = _name(cause)
    if len(rules):
        for rule in rules[(rules["contingency"] == name) & (rules["criterion"] == cause)].to_dict("records"):
            text += f". Of the rows that cross it, {percent(rule['hit rate'])} have {_name(rule['rule'])}"
    return {"Driven by": f"{text}."}


def _how_settled(ranking: pd.DataFrame) -> str:
    if len(ranking) == 1:
        return "There is no other to compare it with."
    second, at_risk = ranking.iloc[1], int((ranking["risk"] > LEAST_SHARE).sum())
    settled = int(ranking["settled"].cumprod().sum())  # places, from the top
    if not settled:
        verdict = "<strong>Not settled</strong>: another contingency may be the riskiest."
    elif settled >= at_risk:
        verdict = "<strong>Settled</strong> for every contingency that has an insecure row."
    else:
        places = "place" if settled == 1 else f"{settled} places"
        verdict = f"<strong>Settled</strong> for the first {places} only."
    if at_risk == 1:
        return verdict
    return f"{verdict} Next is {_name(second['contingency'])}, at {percent(second['risk'])}."


def _extent(findings: Findings) -> dict[str, str]:
    ranking, insecure = findings["ranking"], findings["insecure"]
    insecure = insecure[~insecure["contingency"].isin(ranking["contingency"][always_insecure(ranking)])]
    if insecure.empty or len(ranking) == 1:
        return {}
    always, (rows, contingencies) = always_insecure(ranking), insecure[["row", "contingency"]].nunique()
    among = f"{(~always).sum():,} other" if always.any() else f"{len(ranking):,}"
    return {"In all": f"{rows:,} rows are insecure, under {contingencies:,} of the {among} contingencies."}


def _caps(caps: pd.DataFrame) -> dict[str, str]:
    sentences = []
    for cap in caps.to_dict("records"):
        plants, goal = _name(cap["inputs"]), f"every risk within {percent(cap['target'])}"
        if cap.get("left out"):
            goal += ", but for contingencies that always cut the grid"
        if pd.isna(cap["cap [MW]"]):
            sentences.append(f"No cap on {plants} keeps {goal}.")
        elif not cap["rows capped"]:
            sentences.append(f"No cap on {plants} is needed to keep {goal}.")
        else:
            cost = percent(cap["energy lost"])
            sentences.append(f"{cap['cap [MW]']:,.5g} MW on {plants} keeps {goal}, for {cost} of its energy.")
    return {"Cap": " ".join(sentences)} if sentences else {}


def _intervals(findings: Findings) -> str:
    ranking, rows = findings["ranking"], findings["rows"].set_index("rows")["count"]
    worth = rows["independent rows that those are worth"]
    text = f"They allow for a finite record: {rows['used']:,} rows, worth {worth:,} independent ones."
    if findings["fit"]["used for statistics"].any() or (ranking["runs"] < rows["used"]).any():
        return f"{text} They allow too for the surrogate that predicts the points which were not simulated."
    return f"{text} Every row was simulated."


def _notes(findings: Findings) -> str:
    """What a reader must know before trusting the answer."""
    ranking, rows, notes = findings["ranking"], findings["rows"].set_index("rows")["count"], []
    if findings["limits"].empty:
        notes.append("<strong>The study sets no limits</strong>, so only a failure of the grid is insecure.")
    if count := len(findings["cannot_start"]):
        notes.append(f"<strong>{count:,} of the rows cannot start</strong>, and no risk counts them.")
    if (share := ranking["unsolved"].max()) > 0:
        notes.append(
            f"<strong>The solver left up to {percent(share)} of rows unsolved</strong>, "
            "which widens intervals upwards."
        )
    if (share := ranking["undecided"].max()) > 0:
        notes.append(
            f"<strong>In up to {percent(share)} of rows the run ended while heading for a limit</strong>, "
            "which widens intervals upwards. A longer duration would decide them."
        )
    if count := rows[rows.index.str.startswith("left out")].sum():
        notes.append(f"Of the data file's rows, {count:,} had to be left out.")
    remarks = findings["record"].query("kind == 'remark'")["value"]
    notes += map(escape, remarks.head(MOST_REMARKS))
    if len(remarks) > MOST_REMARKS:
        notes.append(f"The last section lists all {len(remarks):,} such remarks.")
    return f"<ul>{''.join(f'<li>{note}</li>' for note in notes)}</ul>" if notes else ""
