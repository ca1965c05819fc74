"""Which contingencies and rows a report shows, of the many that its tables hold."""

import numpy as np
import pandas as pd

from uqlib.study.findings import Findings

LEAST_SHARE = 5e-6  # a smaller one is under one row in the longest record, and is only a classifier's tail
MOST_ROWS = 15  # of a table on the page; its file has them all
MOST_CONTINGENCIES = 3  # whose trajectories and Shapley effects are drawn
BORROWED = r"^As row \d+: "  # how an account that is another row's begins


def always_insecure(ranking: pd.DataFrame) -> pd.Series:
    """Such as the loss of a radial line. No dispatch helps there, and these would crowd out the others."""
    return ranking["risk"] > 1 - LEAST_SHARE


def sometimes_insecure(ranking: pd.DataFrame) -> pd.Series:
    return (ranking["risk"] > LEAST_SHARE) & ~always_insecure(ranking)


def drawn_contingencies(ranking: pd.DataFrame, statistics: pd.DataFrame) -> list[str]:
    """The riskiest that have trajectories, starting with those that are secure at some operating points."""
    names = ranking["contingency"]
    names = pd.concat([names[sometimes_insecure(ranking)], names]).drop_duplicates()
    defined = statistics.dropna(subset="mean")["contingency"].unique()
    return names[names.isin(defined)].head(MOST_CONTINGENCIES).tolist()


def telling_rows(findings: Findings) -> pd.DataFrame:
    """The insecure rows, without those of contingencies that are always so, unless there are no others."""
    ranking, insecure = findings["ranking"], findings["insecure"]
    telling = insecure[~insecure["contingency"].isin(ranking["contingency"][always_insecure(ranking)])]
    return telling if len(telling) else insecure


def worst_hours(findings: Findings) -> pd.DataFrame:
    """Each insecure row under its riskiest contingency: first by how many fail there, then by how badly."""
    rows = telling_rows(findings)
    hours = rows.drop_duplicates("row")
    severity = pd.Series(np.inf, hours.index)  # a failure of the grid is worse than any crossing
    for limit in findings["limits"].drop_duplicates("criterion").to_dict("records") if len(hours) else ():
        # Limits have their own units, so a value is placed among those of the same cause.
        values = hours["value"][hours["cause"].str.startswith(limit["criterion"])]
        severity[values.index] = values.rank(pct=True, ascending=limit["direction"] == "above")
    hours = hours.assign(contingencies=hours["row"].map(rows["row"].value_counts()), severity=severity)
    return hours.sort_values(["contingencies", "severity"], ascending=False, kind="stable")


def likeliest_limits(findings: Findings) -> pd.DataFrame:
    """For each limit, the contingencies that cross it most often, or else come nearest to it."""
    limits = findings["limits"]
    if limits.empty or limits["probability"].isna().all():
        return limits[:0]
    severity = limits["worst run"].where(limits["direction"] == "above", -limits["worst run"])
    # The interval's lower end comes first: where the grid mostly fails, 100% may rest on one row.
    by = ["probability low", "probability", "severity"]
    return _top_of_each_criterion(limits.assign(severity=severity), by)


def commonest_rules(findings: Findings) -> pd.DataFrame:
    rules = findings["rules"]
    return _top_of_each_criterion(rules, ["rows crossing"]) if len(rules) else rules


def start_faults(findings: Findings) -> pd.DataFrame:
    """One row that cannot start for each account, with the number of rows that it stands for."""
    table = findings["cannot_start"]
    if table.empty:
        return table
    borrowed = table["account"].str.contains(BORROWED)
    own_first = table.assign(account=table["account"].str.replace(BORROWED, "", regex=True))
    groups = own_first.loc[borrowed.sort_values(kind="stable").index].groupby(
        ["cause", "account"], sort=False
    )
    return groups.head(1).assign(**{"rows like it": groups["row"].transform("size")})


def _top_of_each_criterion(table: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The criteria share the page's rows, so that a common one does not hide the others."""
    groups = table.sort_values(by, ascending=False, kind="stable").groupby("criterion", sort=False)
    return pd.concat(group.head(max(1, MOST_ROWS // len(groups))) for _, group in groups)
