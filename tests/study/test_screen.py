"""A screen of every row against brute force, and the parts that turn it into answers."""

import numpy as np
import pandas as pd
import pytest

import uqlib as uq
from uqlib.study import peaks, runner, screening
from uqlib.study.assembly import Study
from uqlib.study.damping import damping_ratio
from uqlib.study.findings import Findings
from uqlib.study.rules import find_rule

CASE = "ieee14/ieee14_solar.xlsx"
STUDY = f"""
grid.case = "{CASE}"
grid.changes = [{{ model = "TGOV1", parameter = "VMIN", value = 0.0 }}]
grid.raise_limits = true
data = {{ file = "data.csv" }}
inputs.solar = {{ unit = "MW", generator = 5 }}
inputs.hydro = {{ unit = "MW", generator = 3 }}
outputs.frequency = {{ type = "frequency" }}
outputs.voltage = {{ type = "voltage", bus = "all" }}
outputs.apart = {{ type = "separation" }}
limits = [
    {{ output = "frequency", below = 59.6 }},
    {{ output = "voltage", below = 0.92, relative = true, longer_than = 0.3 }},
]
run.duration = 1.5

[[contingencies]]
name = "hydro"
events = [{{ type = "generator trip", machine = "GENROU_3", time = 0.2 }}]
rate = 1

[[contingencies]]
each = "line"
only = ["Line_1", "Line_13"]
events = [{{ type = "line trip", time = 0.2 }}]
rate = 0.01

[[contingencies]]
name = "blackout"
events = [
    {{ type = "line trip", line = "Line_13", time = 0.2 }},
    {{ type = "line trip", line = "Line_16", time = 0.2 }},
]
rate = 0.001
"""
DATA = pd.DataFrame(np.random.default_rng(0).uniform(5, 50, (120, 2)).round(1), columns=["solar", "hydro"])
TIMES = pd.date_range("2030-01-01", periods=len(DATA), freq="h")


def run(folder, text=STUDY):
    table = DATA.assign(when=TIMES)
    table.loc[3, "solar"] = np.nan
    table.to_csv(folder / "data.csv", index=False)
    (folder / "study.toml").write_text(text)
    return uq.run_study(folder / "study.toml", report=False, progress=False)


def simulate(event, data=DATA):
    inputs = {"solar": uq.Input("PV", "p0", 5, 0.01), "hydro": uq.Input("PV", "p0", 3, 0.01)}
    outputs = {"frequency": uq.Frequency()} | {f"v{bus}": ("Bus", "v", bus) for bus in range(1, 15)}
    outputs |= {f"a{k}": uq.RotorAngle(f"GENROU_{k}") for k in range(1, 5)}
    settings = {"changes": {("TGOV1", "VMIN", None): 0.0}, "raise_limits": True}
    return uq.GridModel(CASE, inputs, outputs, 1.5, events=[event], **settings).simulate(data.drop(index=3))


def insecure(runs):
    voltages = np.array([runs[f"v{bus}"] for bus in range(1, 15)])
    low = np.lib.stride_tricks.sliding_window_view(voltages < 0.92 * voltages[..., :1], 10, axis=-1)
    return DATA.index.drop(3)[
        low.all(-1).any(axis=(0, 2))
        | (runs["frequency"].values.min(1) < 59.6)
        | (runs["status"].values != "ok")
    ]


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    return run(tmp_path_factory.mktemp("screen"), STUDY + '[[caps]]\ninputs = ["hydro"]\nrisk = 0.1')


@pytest.mark.parametrize(
    ("name", "event"),
    [("hydro", uq.GeneratorTrip("GENROU_3", 0.2)), ("Line_1 (bus 1 to 2)", uq.LineTrip("Line_1", 0.2))],
)
def test_every_row_is_simulated_and_the_insecure_ones_are_dated(findings, name, event):
    runs = simulate(event)
    expected, table = insecure(runs), findings["insecure"].query("contingency == @name")
    assert 5 < len(expected) < 110 and table["row"].tolist() == expected.tolist()
    assert table["time"].tolist() == TIMES[expected].tolist() and set(table["source"]) == {"simulated"}
    row = findings["ranking"].set_index("contingency").loc[name]
    assert (row["runs"], row["risk"]) == (119, len(expected) / 119) and findings.results[name].error == 0

    final = findings["statistics"].query("contingency == @name").groupby("output")["mean"].last()
    angles = np.array([runs[f"a{k}"][:, -1] for k in range(1, 5) if (name, k) != ("hydro", 3)])
    assert final["apart"] == pytest.approx(np.nanmean(np.degrees(np.ptp(angles, axis=0))))


def test_lost_load_is_insecure_and_rates_decide_the_order(findings):
    ranking = findings["ranking"].set_index("contingency")
    assert ranking.loc["blackout", ["risk", "driven by"]].tolist() == [1, "load lost"]
    assert ranking.index[0] == "hydro" and ranking["insecure per year"].is_monotonic_decreasing
    assert ranking["settled"].iloc[0]


def test_a_nadir_that_the_run_did_not_reach_is_not_called_one(findings):
    limit = findings["limits"].query("contingency == 'hydro' and output == 'frequency'").iloc[0]
    assert limit["which is"] == "where the run ended" and limit["ended early"] > 0.5
    assert limit["surrogate low"] == limit["probability"] < limit["surrogate high"]


def test_findings_keep_their_dates_on_disk(findings):
    pd.testing.assert_frame_equal(Findings.load(findings.folder)["insecure"], findings["insecure"])


def test_a_cap_that_cannot_help_is_none_and_one_that_can_is_confirmed(findings, tmp_path):
    assert np.isnan(findings["caps"]["cap [MW]"].item()) and findings["caps"]["left out"].item() == "blackout"
    assert findings["caps"]["set by"].item() == "Line_1 (bus 1 to 2)"
    alone = STUDY.partition("[[contingencies]]\neach")[0] + '[[caps]]\ninputs = ["hydro"]\nrisk = 0.1'
    hasty = run(tmp_path, alone).tables["caps"].iloc[0]  # its runs end while the frequency still falls
    windowed = alone.replace("below =", "end = 1.5, below =").replace("duration = 1.5", "duration = 2")
    cap = run(tmp_path, windowed)["caps"].iloc[0]
    assert hasty["cap [MW]"] < cap["cap [MW]"] - 1
    trip, hydro = uq.GeneratorTrip("GENROU_3", 0.2), DATA["hydro"]
    at_cap, above = (
        len(insecure(simulate(trip, DATA.assign(hydro=hydro.clip(upper=cap["cap [MW]"] + more)))))
        for more in (0, 0.3)
    )
    assert cap["risk with"] == at_cap / 119 <= 0.1 < above / 119
    assert cap["energy lost [MWh]"] == pytest.approx((hydro.drop(3) - cap["cap [MW]"]).clip(0).sum())


def test_some_lost_load_may_be_allowed(tmp_path):
    text = STUDY.replace(
        "limits = [", 'outputs.lost = { type = "load lost" }\nlimits = [{ output = "lost", above = 25 },'
    )
    found = run(tmp_path, text)
    assert "load lost" not in set(found["failures"]["cause"])
    limit = found["limits"].query("contingency == 'blackout' and output == 'lost'").iloc[0]
    assert (limit["worst run"], limit["probability"]) == (pytest.approx(20), 0)


def test_a_large_screen_goes_on_from_its_finished_contingencies(findings, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "STORED_VALUES", 0)
    run(tmp_path)
    next(tmp_path.glob("uqlib-store/outcomes/*.npz")).write_bytes(b"damaged")
    calls, stream = [], uq.GridModel.stream
    monkeypatch.setattr(
        uq.GridModel, "stream", lambda *given, **more: calls.append(1) or stream(*given, **more)
    )
    again = run(tmp_path)
    assert len(calls) == 1
    for name in ("ranking", "insecure", "limits", "rules", "statistics"):
        pd.testing.assert_frame_equal(again[name], findings[name])
    run(tmp_path, STUDY.replace("59.6", "59.5"))
    assert len(calls) == 5


def test_a_rule_finds_two_thresholds_among_other_quantities():
    features = pd.DataFrame(
        np.random.default_rng(0).integers(100, size=(4000, 3)) + 0.5,
        columns=["load [MW]", "noise [MW]", "wind [% of load]"],
    )
    windy = features["wind [% of load]"].to_numpy() > 61
    rule = find_rule(features, windy)
    assert (str(rule), rule.hit_rate, rule.precision) == ("wind above 61% of load", 1, 1)
    rule = find_rule(features, windy & (features["load [MW]"].to_numpy() < 30))
    assert set(map(str, rule.conditions)) == {"wind above 61% of load", "load below 30 MW"}


def test_the_damping_ratio_is_that_of_the_least_damped_mode_that_shows():
    time = np.arange(0, 6, 1 / 30)

    def mode(hertz, ratio):
        rate = 2 * np.pi * hertz
        return np.exp(-ratio * rate * time) * np.cos(rate * np.sqrt(1 - ratio**2) * time + 1)

    drift = 60 + np.exp(-0.3 * time)
    signals = [
        drift + mode(0.6, 0.03) + mode(1.4, 0.12),
        mode(0.8, -0.02),
        mode(1.1, 0.08) + 1e-3 * mode(2, 0.001),
        drift,
        0 * time,
        np.nan * time,
    ]
    np.testing.assert_allclose(
        damping_ratio(np.array(signals), 1 / 30), [0.03, -0.02, 0.08, 1, 1, np.nan], atol=1e-3
    )


def test_a_merit_order_and_a_faults_clearing_reach_the_runs(tmp_path):
    text = STUDY.partition("[[contingencies]]\neach")[0].replace(
        'inputs.hydro = { unit = "MW", generator = 3 }', ""
    )
    text = text.replace(
        "run.duration", "grid.balance = { units = [1, 3, 2], maximum_mw = { 1 = 110 } }\nrun.duration"
    )
    text += """
        [[contingencies]]
        name = "fault"
        events = [{ type = "bus fault", bus = 4, start = 0.2, clear = 0.3, reactance = 0.1 }]
        rate = 1
        [parameters]
        cleared = { parameter = "clear", distribution = { type = "uniform", low = 0.3, high = 0.7 } }"""
    found = run(tmp_path, text)
    clearing = pd.Series(found.results["fault"].data[:, 1], DATA.index.drop(3))
    rows = found["insecure"].query("contingency == 'fault'")["row"]
    assert set(clearing.index[clearing > 0.55]) <= set(rows) and clearing[rows].min() > 0.3 + 0.05


HYDRO_ALONE = STUDY.partition("[[contingencies]]\neach")[0]


def test_a_limit_that_must_last_has_no_nadir_either_while_the_output_still_falls(tmp_path):
    found = run(tmp_path, HYDRO_ALONE.replace("below = 59.6", "below = 59.6, longer_than = 0.2"))
    limit = found["limits"].iloc[0]
    assert limit["which is"] == "where the run ended" and found["ranking"]["undecided"].item() > 0.1
    assert not found["record"]["value"].str.startswith("tripped machine").any()


# The slack's governor cannot make up for a lack of hydro power, so some rows cannot start.
STRAINED = HYDRO_ALONE.replace("grid.raise_limits = true", "").replace(
    "value = 0.0 }", 'value = 0.0 }, { model = "TGOV1", parameter = "VMAX", value = 1.0 }'
)


def test_a_screen_finds_the_rows_that_all_runs_do_and_those_that_cannot_start(tmp_path, monkeypatch):
    rows = np.random.default_rng(1).uniform(5, 50, (3000, 2))
    pd.DataFrame(rows, columns=list(DATA)).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "study.toml").write_text(STRAINED)
    every = uq.run_study(tmp_path / "study.toml", report=False, progress=False)
    monkeypatch.setattr(screening, "CHEAP_BUS_STEPS", 0)
    some = uq.run_study(tmp_path / "study.toml", report=False, progress=False)
    assert every["ranking"]["runs"].item() == 3000 and some["ranking"]["runs"].item() < 420
    assert 300 < len(every["insecure"]) < 2000 and len(every["cannot_start"]) > 100
    assert some["insecure"]["row"].tolist() == every["insecure"]["row"].tolist()
    columns = ["row", "cause", "source"]
    pd.testing.assert_frame_equal(some["cannot_start"][columns], every["cannot_start"][columns])


def test_a_cap_under_which_rows_cannot_start_does_not_meet_the_risk(tmp_path):
    found = run(tmp_path, STRAINED + '[[caps]]\ninputs = ["hydro"]\nrisk = 0.1')
    assert 0 < len(found["cannot_start"]) < 100 and found["caps"]["risk without"].item() > 0.1
    assert np.isnan(found["caps"]["cap [MW]"].item())
    advice = (
        r"changes = \[{ model = .TGOV1., parameter = .VMAX., device = .TGOV1_1., .*set raise_limits = true"
    )
    assert found["cannot_start"]["account"].str.contains(advice).all()
    runs = found.results["hydro"].runs
    assert np.isnan(runs.values["lowest voltage"][runs.failed]).all()


def test_a_stored_voltage_and_angle_go_on_with_the_grid_model(tmp_path):
    outputs = (
        'outputs.v9 = { type = "voltage", bus = 9 }\noutputs.a = { type = "angle", machine = "GENROU_2" }'
    )
    found = run(tmp_path, HYDRO_ALONE.replace("limits = [", outputs + "\nlimits = ["))
    grid = Study(tmp_path / "study.toml").models()["hydro"]
    loaded = uq.load_result(found.folder / "results" / "1-hydro.npz", grid)
    assert loaded.units == {"frequency": "Hz", "v9": "pu", "a": "deg"}


def test_rows_that_share_a_date_share_its_hours(tmp_path):
    DATA.assign(date=TIMES.date, hour=TIMES.hour).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "study.toml").write_text(STUDY)
    observations = Study(tmp_path / "study.toml").observations
    assert (observations.hours_between_times, observations.hours_per_row) == (24, 1)


def test_a_damping_ratio_cannot_span_an_event(tmp_path):
    damping = 'outputs.ratio = { type = "damping", output = "frequency", start = 0.1 }\nrun.duration = 4'
    with pytest.raises(ValueError, match="outputs.ratio must start after the last event, which is at 0.2 s"):
        run(tmp_path, STUDY.replace("run.duration = 1.5", damping))


def test_nor_can_it_span_a_clearing_time_that_a_row_sets(tmp_path):
    text = STUDY.replace(
        "run.duration = 1.5",
        """run.duration = 4
        outputs.ratio = { type = "damping", output = "frequency", start = 0.4 }
        [parameters]
        cleared = { parameter = "clear", distribution = { type = "uniform", low = 0.3, high = 0.5 } }
        [[contingencies]]
        name = "fault"
        events = [{ type = "bus fault", bus = 4, start = 0.2, clear = 0.3 }]
        rate = 1""",
    )
    with pytest.raises(ValueError, match=r"'fault': outputs.ratio must start after .* at 0\.49\d* s"):
        run(tmp_path, text)


@pytest.mark.parametrize(
    ("end", "undecided"), [("", [False, False, True, False]), (", end = 1.4", [False] * 4)]
)
def test_a_crossing_that_the_end_of_the_run_cuts_short_is_undecided(tmp_path, end, undecided):
    DATA.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "study.toml").write_text(STUDY.replace("longer_than = 0.3", f"longer_than = 0.3{end}"))
    outputs, time = Study(tmp_path / "study.toml").outputs, np.linspace(0, 1.5, 46)
    values = {name: np.full((4, 46), 60.0 if name == "frequency" else 1.0) for name in outputs.recorded}
    for row, (since, until) in enumerate([(0.5, 0.7), (0.5, 2), (1.35, 2)]):  # brief, lasting, and late
        values["voltage at bus 9"][row, (since < time) & (time < until)] = 0.5
    runs = uq.study.Runs(np.zeros((4, 2)), np.full(4, "ok"), values, time, [], "dataset", {}, values, values)
    reduced, limit = outputs.reduce(runs, np.zeros(4)), outputs.reduced_limits[1]
    assert (limit.worst(reduced)[0] > limit.value).tolist() == [False, True, False, False]
    assert outputs.undecided(reduced).tolist() == undecided


def test_one_machine_is_separated_from_an_infinite_bus(tmp_path):
    DATA.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "study.toml").write_text(STUDY)
    outputs = Study(tmp_path / "study.toml").outputs
    angles = {name: np.array([[0.5, 0.7]]) for name in outputs.recorded}
    runs = uq.study.Runs(
        np.zeros((1, 2)), np.array(["ok"]), angles, np.arange(2), [], "dataset", lowest=angles
    )
    apart = outputs._with_derived(runs, np.zeros(1)).values["apart"]
    np.testing.assert_allclose(apart, np.degrees([[0.5, 0.7]]))


def test_the_classifier_of_failures_agrees_with_runs_far_from_the_edge():
    rng = np.random.default_rng(0)
    spread = rng.uniform(-2, 2, (200, 3))
    at_the_edge = rng.normal([1, 1, 0], [0.02, 0.1, 0.1], (400, 3))  # all in one corner of it
    points = np.vstack([spread, at_the_edge])
    chance = peaks._classifier(points, points[:, :2].min(1) > 1)
    rows = rng.uniform(-2, 2, (2000, 3))
    assert ((chance(rows) > 0.5) != (rows[:, :2].min(1) > 1)).mean() < 0.02


def test_a_damping_ratio_is_not_called_a_nadir(tmp_path):
    damping = 'outputs.ratio = { type = "damping", output = "frequency", start = 0.4 }\nrun.duration = 4'
    text = STUDY.replace("run.duration = 1.5", damping).replace(
        '"frequency", below = 59.6', '"ratio", below = 0.03'
    )
    limits = run(tmp_path, text)["limits"].query("output == 'ratio' and contingency == 'hydro'")
    assert limits["which is"].item() == "the run's one value"
