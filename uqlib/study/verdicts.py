"""One contingency's verdict on each operating point, and the tables that follow from those."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from uqlib.propagation.fits import Fits
from uqlib.propagation.intervals import Probability
from uqlib.propagation.risk import assess_risk, z_scores
from uqlib.propagation.runs import OK, UNSOLVED
from uqlib.propagation.transforms import subsample
from uqlib.study.assembly import Study
from uqlib.study.outputs import ENDED_EARLY, UNDECIDED, at_rows
from uqlib.study.peaks import SurveyedEvidence
from uqlib.study.rules import find_rule
from uqlib.study.spec import Damping, LoadLost
from uqlib.study.survey import CANNOT_START

POINTS_DRAWN = 400  # of the rows that cross a limit, and as many of the others


def with_interval(name: str, share: Probability) -> dict[str, float]:
    low, high = share.interval()
    return {name: float(share), f"{name} low": low, f"{name} high": high}


def _widened(share: Probability, by: float) -> Probability:
    down, up = share.errors.unsolved
    return Probability.of(share, share.errors._replace(unsolved=(down, up + by)), share.conditional)


class LimitVerdicts:
    """For each row: its z-score and worst value, whether it crosses, and whether the run ended too soon."""

    def __init__(self, study: Study, fits: Fits, number: int) -> None:
        self.limit, reduced = study.outputs.limits[number], study.outputs.reduced_limits[number]
        self.name, self.text = str(reduced.output), study.outputs.describe(self.limit)
        self.z, response = z_scores(fits, reduced), fits.severity(reduced)
        judged = (fits.evidence.not_ok <= 0.5) & np.isfinite(reduced.worst(fits.evidence.runs)[0]).any()
        self.crosses = judged & (self.z > 0)
        self.worst = np.where(judged, self.limit.sign * response.peaks, np.nan)

        labels = fits.evidence.runs.labels
        self.ended_early = judged & at_rows(fits.evidence, labels[self.name + ENDED_EARLY])
        self.undecided = judged & ~self.crosses & at_rows(fits.evidence, labels[self.name + UNDECIDED])


class Verdicts:
    """A row that cannot start is a fault of the operating point, and is set aside."""

    def __init__(self, study: Study, fits: Fits) -> None:
        self.study, self.runs = study, fits.evidence.runs
        self.evidence = replace(fits.evidence, set_aside=CANNOT_START)
        self.counted = study.population.counted & self.evidence.considered
        self.limits = [LimitVerdicts(study, fits, number) for number in range(len(study.outputs.limits))]
        z, undecided = np.full(len(self.counted), -np.inf), np.zeros(len(self.counted), bool)
        for limit in self.limits:
            z, undecided = np.maximum(z, limit.z), undecided | limit.undecided
        risk, self.event, _ = assess_risk(self.evidence, z, count_failed=True)
        self.undecided = self._share(undecided & (z <= 0))
        self.risk = _widened(risk, self.undecided)

    def _share(self, rows: np.ndarray) -> float:
        return float(rows[self.counted].sum() / max(1, self.counted.sum()))

    def tables(self) -> dict[str, pd.DataFrame]:
        rules, conditions = self._rules()
        return {
            "ranking": self._ranking(),
            "insecure": self._insecure(),
            "limits": pd.DataFrame(map(self._limit, self.limits)),
            "rules": rules,
            "conditions": conditions,
            "failures": self._failures(),
            "failed_runs": self._failed_runs(),
            "cannot_start": self._cannot_start(),
        }

    def _ranking(self) -> pd.DataFrame:
        evidence = self.evidence
        drivers = {
            limit.text: self._share(limit.crosses) for limit in self.limits
        } | evidence.failure_causes()
        driver = max(drivers, key=lambda cause: drivers[cause]) if any(drivers.values()) else ""
        row = with_interval("risk", self.risk) | {"driven by": driver}
        row |= with_interval("failing", evidence.share_of_all(evidence.fails, evidence.not_ok_std))
        row |= {
            "unsolved": self._share(evidence.unsolved),
            "undecided": self.undecided,
            "runs": len(self.runs),
        }
        return pd.DataFrame([row])

    @cached_property
    def _data_rows(self) -> np.ndarray:
        """Which of the population's rows are the data's."""
        return np.arange(len(self.counted)) < len(self.study.data)

    def _insecure(self) -> pd.DataFrame:
        evidence = self.evidence
        fails = evidence.fails > 0.5
        crosses = np.any([fails, *(limit.crosses for limit in self.limits)], axis=0)
        rows = np.flatnonzero(crosses & self._data_rows)
        causes: list[list[str]] = [[str(evidence.causes[row])] if fails[row] else [] for row in rows]
        values = np.full(len(rows), np.nan)
        for limit in self.limits:
            crossing = np.flatnonzero(limit.crosses[rows] & ~fails[rows])
            for position, place in zip(crossing, self._places(limit, rows[crossing]), strict=True):
                causes[position].append(limit.text + place)
            values[crossing] = np.where(
                np.isnan(values[crossing]), limit.worst[rows[crossing]], values[crossing]
            )
        return pd.DataFrame(
            {
                "row": self.study.observations.file_rows[rows],
                "cause": ["; ".join(each) for each in causes],
                "value": values,
                "source": np.where(evidence.predicted[rows], "predicted", "simulated"),
            }
        )

    def _places(self, limit: LimitVerdicts, rows: np.ndarray) -> list[str]:
        """Of many voltages, the worst bus: in the row's own run, or else in the nearest."""
        outputs = self.study.outputs
        if limit.limit.output not in outputs.many_voltages or not len(rows):
            return [""] * len(rows)
        buses, labels = list(outputs.members[str(limit.limit.output)].values()), self.runs.labels[limit.name]
        members = at_rows(self.evidence, labels)[rows]
        return [f" at bus {buses[member]}" for member in members]

    def _limit(self, verdicts: LimitVerdicts) -> dict[str, object]:
        limit, evidence = verdicts.limit, self.evidence
        share = _widened(assess_risk(evidence, verdicts.z, False).share, self._share(verdicts.undecided))
        start, end = self.runs.time[limit.times_in(self.runs)][[0, -1]]
        row: dict[str, object] = {
            "criterion": verdicts.text,
            "output": limit.output,
            "direction": limit.direction,
        }
        unit = "" if limit.relative else self.study.outputs.units[str(limit.output)]
        row |= {
            "limit": limit.value,
            "unit": unit,
            "start": start,
            "end": end,
            "worst run": np.nan,
            "which is": "",
        }
        if len(simulated := np.flatnonzero(~evidence.predicted & np.isfinite(verdicts.worst))):
            worst = simulated[np.argmax(limit.sign * verdicts.worst[simulated])]
            extreme = "a peak" if limit.direction == "above" else "a nadir"
            if isinstance(self.study.spec.outputs.get(str(limit.output)), Damping | LoadLost):
                extreme = "the run's one value"
            row["worst run"] = verdicts.worst[worst]
            row["which is"] = "where the run ended" if verdicts.ended_early[worst] else extreme
        row |= with_interval("probability", share)
        for source in ("surrogate", "data"):
            row[f"{source} low"], row[f"{source} high"] = share.interval(source=source)
        return row | {"ended early": self._share(verdicts.ended_early), "conditional": share.conditional}

    def _rules(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """For each limit that some rows cross, when they do; and points to draw that with."""
        rules, points, features = [], [], self.study.features
        for limit in self.limits:
            rows = np.flatnonzero(np.isfinite(limit.worst) & self._data_rows)
            crosses = limit.crosses[rows]
            if crosses.all() or not crosses.any():
                continue
            rule = find_rule(features.iloc[rows], crosses)
            quantity, _, threshold = rule.conditions[0]
            rules.append(
                {"criterion": limit.text, "rule": str(rule), "rows crossing": int(crosses.sum())}
                | {"hit rate": rule.hit_rate, "precision": rule.precision}
                | {"quantity": quantity, "threshold": threshold}
            )
            drawn = np.concatenate([subsample(rows[side], POINTS_DRAWN) for side in (crosses, ~crosses)])
            table = {"criterion": limit.text, "x": features[quantity].to_numpy()[drawn]}
            points.append(
                pd.DataFrame(table | {"worst": limit.worst[drawn], "crosses": limit.crosses[drawn]})
            )
        return pd.DataFrame(rules), pd.concat(points, ignore_index=True) if points else pd.DataFrame()

    def _failures(self) -> pd.DataFrame:
        shares = self.evidence.failure_causes() | {UNSOLVED: self._share(self.evidence.unsolved)}
        counts = pd.Series(self.runs.status).value_counts()
        rows = [(cause, int(count), shares[cause]) for cause, count in counts.items() if cause in shares]
        return pd.DataFrame(rows, columns=["cause", "runs", "share of operating points"])

    def _failed_runs(self) -> pd.DataFrame:
        failed = ~np.isin(self.runs.status, [OK, *CANNOT_START])
        table = pd.DataFrame(self.runs.samples[failed], columns=self.study.headings)
        return table.assign(cause=self.runs.status[failed])

    def _cannot_start(self) -> pd.DataFrame:
        evidence = self.evidence
        rows = np.flatnonzero(~evidence.considered & self._data_rows)
        surveyed = isinstance(evidence, SurveyedEvidence) and evidence.survey.solved
        source = np.where(evidence.predicted[rows] & (not surveyed), "predicted", "simulated")
        file_rows = self.study.observations.file_rows[rows]
        return pd.DataFrame({"row": file_rows, "cause": evidence.causes[rows], "source": source})
