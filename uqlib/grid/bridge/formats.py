"""Case files: ANDES's workbooks and JSON, and PSS/E's raw with dyr."""

import io
import json
from typing import Any

import pandas as pd

from uqlib.grid.bridge.dyr import add_dynamics
from uqlib.grid.bridge.raw import add_network, read_raw
from uqlib.grid.bridge.survey import Survey
from uqlib.grid.bridge.system import quiet

# A case may carry ANDES settings. Those of the solvers, the load model and reactive limits are ours to set.
IGNORED_SECTIONS = ("Runtime", "PFlow", "TDS", "EIG", "CPF", "SE")
OVERRIDDEN = ("PQ.p2z", "PQ.p2i", "PQ.p2p", "PQ.q2z", "PQ.q2i", "PQ.q2q", "PQ.pq2z", "PV.pv2pq")


def survey_files(suffix: str, case: bytes, dynamics: bytes | None) -> dict[str, Any]:
    with quiet():
        if suffix == ".raw":
            raw = read_raw(_text(case))
            survey = Survey({"System.mva": raw.mva, "System.freq": raw.frequency}, {"fn": raw.frequency})
            add_network(survey, raw)
        else:
            survey = _survey_tables(_read_workbook(case) if suffix == ".xlsx" else json.loads(case))
        if dynamics is not None:
            add_dynamics(survey, _text(dynamics))
        return survey.finish()


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace")  # only names and comments are ever outside ASCII


def _read_workbook(content: bytes) -> dict[str, list[dict[str, Any]]]:
    sheets = pd.read_excel(io.BytesIO(content), sheet_name=None, engine="calamine")
    return {
        name.strip(): sheet.dropna(how="all").rename(columns=lambda key: str(key).strip()).to_dict("records")
        for name, sheet in sheets.items()
    }


def _survey_tables(tables: Any) -> Survey:
    if not isinstance(tables, dict) or not all(
        isinstance(rows, list) and all(isinstance(row, dict) for row in rows) for rows in tables.values()
    ):
        raise ValueError("An ANDES case gives each model's name a list of devices, and this file does not.")
    given = {f"{row['section']}.{row['key']}": row["value"] for row in tables.pop("_config", [])}
    ours = [name for name in given if name in OVERRIDDEN or name.partition(".")[0] in IGNORED_SECTIONS]
    survey = Survey({name: value for name, value in given.items() if name not in ours})
    for name in ours:
        survey.depart("_config", "GridModel's own settings would replace these", f"{name} = {given[name]}")
    for name, rows in tables.items():
        for row in rows:
            survey.add(name, row)
    return survey
