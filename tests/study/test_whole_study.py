"""Whole studies on the example's grid: against brute force, killed and resumed, and on a cluster."""

import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import uqlib as uq
from uqlib.grid.store import Store
from uqlib.study.example import ASSETS

STUDY = """
grid.case = "ieee14/ieee14_solar.xlsx"
grid.changes = [{ model = "TGOV1", parameter = "VMIN", device = "TGOV1_1", value = 0.85 }]
grid.raise_limits = true
data = { file = "data.csv" }
inputs.solar = { unit = "MW", generator = 5 }
inputs.hydro = { unit = "MW", generator = 3 }
outputs.angle = { type = "angle", machine = "GENROU_2", reference = "GENROU_1" }
limits = [{ output = "angle", below = -62 }]

[[contingencies]]
name = "line"
events = [{ type = "line trip", line = "Line_13", time = 0.2 }]

[[contingencies]]
name = "hydro"
events = [{ type = "generator trip", machine = "GENROU_3", time = 0.2 }]

[run]
duration = 1
limit_runs = 24
budget = 40
"""
DATA = uq.read_table(ASSETS / "example.csv", columns=["solar", "hydro"]).dropna()[:400]


def write(folder, text=STUDY):
    DATA.to_csv(folder / "data.csv", index=False)
    (folder / "study.toml").write_text(text)
    return folder / "study.toml"


def run(path, **options):
    return uq.run_study(path, report=False, progress=False, **options)


def assert_same(found, expected):
    for name in expected.tables.keys() - {"record"}:
        pd.testing.assert_frame_equal(found[name], expected[name], check_exact=True)


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    return run(write(tmp_path_factory.mktemp("whole")))


@pytest.fixture
def simulated(monkeypatch):
    """The sizes of the batches that are simulated, and so stored, from here on."""
    sizes, add = [], Store.add
    monkeypatch.setattr(Store, "add", lambda self, *batch: (sizes.append(len(batch[0])), add(self, *batch)))
    return sizes


def test_risk_and_failures_agree_with_simulating_every_row(findings):
    inputs = {"solar": ("PV", "p0", 5), "hydro": ("PV", "p0", 3)}
    outputs = {"angle": uq.RotorAngle("GENROU_2", "GENROU_1")}
    events = [uq.GeneratorTrip("GENROU_3", 0.2)]
    changes = {("TGOV1", "VMIN", "TGOV1_1"): 0.85}
    settings = {"events": events, "changes": changes, "raise_limits": True}
    grid = uq.GridModel("ieee14/ieee14_solar.xlsx", inputs, outputs, 1, **settings)
    runs = grid.simulate(DATA / 100)
    ok, angle = (runs["status"] == "ok").to_numpy(), np.degrees(runs["angle"].to_numpy())
    crossed = angle[ok].min(1) < -62
    assert 0.02 < 1 - ok.mean() < 0.5 and 0.02 < crossed.mean() < 0.9

    row = findings["ranking"].set_index("contingency").loc["hydro"]
    assert row["failing"] == 0 and row["risk"] == pytest.approx(crossed.mean(), abs=0.01)
    assert len(set(findings["cannot_start"]["row"]) ^ set(np.flatnonzero(~ok))) <= 4
    assert findings["cannot_start"]["account"].str.contains("TGOV1").all()
    assert row["runs"] < len(DATA) / 3 and findings["ranking"]["risk"].is_monotonic_decreasing
    limit = findings["limits"].set_index("contingency").loc["hydro"]
    assert limit["conditional"] and limit["probability"] == pytest.approx(crossed.mean(), abs=0.01)
    mean = findings["statistics"].query("contingency == 'hydro'")["mean"]
    np.testing.assert_allclose(mean, angle[ok].mean(0), atol=0.1)


def test_a_killed_study_goes_on_to_the_same_result(findings, tmp_path, simulated):
    path = write(tmp_path)
    stall = (  # hold the study at its second batch, so that the kill always lands in mid-run
        "import sys, time, uqlib.__main__ as cli; from uqlib.grid.store import Store; add = Store.add\n"
        "def once(*batch): add(*batch); Store.add = lambda *batch: time.sleep(600)\n"
        "Store.add = once; cli.main(sys.argv[1:])"
    )
    with subprocess.Popen([sys.executable, "-c", stall, "run", path], stderr=subprocess.DEVNULL) as process:
        deadline = time.monotonic() + 300
        while not list(tmp_path.glob("uqlib-store/*/*.npz")) and time.monotonic() < deadline:
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    assert not list(tmp_path.glob("study-results/*.*"))

    assert_same(run(path), findings)
    assert 0 < sum(simulated) < findings["ranking"]["runs"].sum()


def test_stored_runs_serve_a_larger_budget_but_not_a_changed_case(tmp_path, simulated):
    text = STUDY.replace("\nlimits =", "\n# limits =").partition('[[contingencies]]\nname = "hydro"')[0]
    text += "[run]\nduration = 1\nbudget = 8"
    for change, new_runs in [(("", ""), 8), (("= 8", "= 11"), 3), (("0.85", "0.6"), 8)]:
        simulated.clear()
        run(write(tmp_path, text.replace(*change)))
        assert sum(simulated) == new_runs


def test_a_scheduler_named_in_the_file_gives_the_same_result(findings, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, processes=False, **options) as cluster:
        assert_same(run(write(tmp_path, f'{STUDY}scheduler = "{cluster.scheduler_address}"')), findings)
        assert cluster.scheduler.n_tasks > 0


def test_a_study_in_which_no_row_can_start_has_no_risk(tmp_path):
    found = run(write(tmp_path, STUDY.replace("0.85", "3.0")))
    assert found["ranking"]["risk"].isna().all() and found["insecure"].empty
    assert found["cannot_start"]["row"].tolist() == list(range(len(DATA)))
    assert found["limits"]["probability"].isna().all() and found["statistics"]["mean"].isna().all()


def test_the_record_names_every_engine_that_made_runs(tmp_path, monkeypatch):
    stream = uq.GridModel.stream

    def falling_back(self, samples, **options):
        for runs in stream(self, samples, **options):
            yield runs.isel(sample=slice(1)).assign_attrs(engine="andes", engine_note="Fell back.")
            if runs.sizes["sample"] > 1:
                yield runs.isel(sample=slice(1, None))

    monkeypatch.setattr(uq.GridModel, "stream", falling_back)
    record = set(run(write(tmp_path))["record"]["value"])
    assert {"ensemble and andes", "Fell back."} <= record
