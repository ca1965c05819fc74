"""GridModel's physics against closed forms and plain ANDES, and its errors."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

from uqlib.grid import (
    BusFault,
    Frequency,
    GeneratorTrip,
    GridModel,
    Input,
    LineTrip,
    Reclose,
    Rocof,
    RotorAngle,
    describe_case,
)

pytestmark = pytest.mark.usefixtures("own_cache")
both_engines = pytest.mark.parametrize("engine", ["andes", "ensemble"])
KUNDUR = "kundur/kundur_full.xlsx"


def swing(power, time, trip):
    """The small machine's angle by the swing equation, when one of its two lines trips."""
    terminal = np.exp(1j * np.arcsin(0.2 * power))
    emf = terminal + 0.15 * (terminal - 1) / 0.2

    def slope(_, state):
        return [120 * np.pi * state[1], (power - abs(emf) * np.sin(state[0]) / 0.55) / 16]

    solution = solve_ivp(slope, (0, 2), [np.angle(emf), 0], dense_output=True, rtol=1e-10, atol=1e-12)
    return solution.sol(np.maximum(time - trip, 0))[0]


@both_engines
def test_a_trip_between_output_times_follows_the_swing_equation(two_machines, engine):
    model = two_machines(t_end=0.8, step=0.01, events=[LineTrip("south", 0.123)])
    runs = model.simulate([[0.9]], engine=engine)
    expected = swing(0.9, model.time, 0.123)
    assert np.ptp(expected) > 0.3
    np.testing.assert_allclose(runs["angle"][0], expected, atol=1e-3)
    assert runs["angle"].dims == ("sample", "time") and runs["time"][0] == 0 and runs["time"][-1] == 0.8
    assert runs.attrs["engine"] == engine and runs["angle"].attrs["units"] == "rad"


def test_the_stock_engine_equals_andes_used_directly(andes_load):
    import andes

    from uqlib.grid.stock.system import quiet

    with quiet():
        system = andes_load(andes.get_case(KUNDUR))
        system.PV.set("p0", 2, 6.5)
        system.PFlow.run()
        system.TDS.config.tf, system.TDS.config.no_tqdm = 2.6, 1
        system.TDS.run()
    model = GridModel(KUNDUR, {"g2": ("PV", "p0", 2)}, {"angle": ("GENROU", "delta", 2)}, 2.6)
    expected = np.interp(model.time, system.dae.ts.t, system.dae.ts.x[:, system.GENROU.delta.a[1]])
    assert np.ptp(expected) > 0.05
    np.testing.assert_allclose(model.simulate([[6.5]], engine="andes")["angle"][0], expected, atol=2e-5)


@both_engines
def test_an_event_is_not_smeared_over_its_neighbours(two_machines, engine):
    model = two_machines(outputs={"v": ("Bus", "v", 2)}, events=[BusFault(2, 0.1, 0.2, 0.1)])
    voltage = model.simulate([[0.6]], engine=engine)["v"][0].values
    np.testing.assert_allclose(voltage[:4], 1, atol=1e-6)  # at 0.1 s itself: just before the fault
    assert (voltage[4:7] < 0.6).all() and (voltage[7:] > 0.95).all()


@both_engines
def test_each_failure_is_named_and_leaves_its_neighbours_alone(two_machines, engine):
    runs = two_machines(t_end=1.0).simulate([[0.6], [50.0], [2.2], [0.6]], engine=engine, workers=1)
    assert list(runs["status"].values) == ["ok", "no power flow", "lost synchronism", "ok"]
    angle = runs["angle"].values
    np.testing.assert_array_equal(angle[0], angle[3])
    assert np.isfinite(angle[0]).all() and np.isnan(angle[1]).all()
    assert np.isnan(angle[2, -1]) and 2.5 < np.nanmax(angle[2]) < np.pi


@both_engines
def test_a_start_beyond_a_governor_limit(two_machines, tables, engine):
    tables["TGOV1"] = [{"idx": 1, "syn": "small", "VMIN": 0.1, "VMAX": 0.4}]  # 0.2 to 0.8 on the system base
    strict = two_machines(t_end=0.2).simulate([[0.1], [0.9]], engine=engine, workers=1)
    assert list(strict["status"].values) == ["initialisation failed"] * 2 and strict["angle"].isnull().all()
    assert two_machines(raise_limits=True, t_end=0.2).simulate([[0.9]], engine=engine)["status"] == "ok"
    tables["TGOV1"][0]["VMAX"] = 0.15  # below the case's own dispatch
    assert two_machines(accept=["TGOV1.VMAX"], t_end=0.2).simulate([[0.6]], engine=engine)["status"] == "ok"


@both_engines
@pytest.mark.parametrize(("limit", "too_tight"), [("VRMAX", 1.0), ("VRMIN", 3.0)])
def test_a_start_beyond_an_exciter_limit_never_drifts_unnoticed(engine, limit, too_tight):
    inputs, outputs = {"limit": ("EXDC2", limit, 1)}, {"v": ("Bus", "v", 1)}
    model = GridModel("kundur/kundur_full.xlsx", inputs, outputs, 0.5, events=[])
    runs = model.simulate([model.base_sample, [too_tight]], engine=engine, workers=1)
    assert list(runs["status"].values) == ["ok", "initialisation failed"]
    assert np.ptp(runs["v"].values[0]) < 1e-6


@both_engines
def test_absurd_samples_get_a_status_too(two_machines, engine):
    runs = two_machines(t_end=0.2).simulate([[0.6], [-1e6], [1e308]], engine=engine, workers=1)
    assert list(runs["status"].values) == ["ok", "no power flow", "no power flow"]


def test_explain_names_the_limit(two_machines, tables):
    tables["TGOV1"] = [{"idx": 1, "syn": "small", "VMIN": 0.1}]
    account = two_machines().explain([0.1])
    assert account.startswith("initialisation failed") and "VMIN" in account


@both_engines
def test_a_generator_trip_gives_the_rocof_of_the_inertia_that_is_left(two_machines, tables, engine):
    tables["GENCLS"][0]["M"] = 60
    outputs = {"f": Frequency(), "rocof": Rocof(0.15), "lost": ("GENCLS", "Pe", "small")}
    inputs = {"power": ("PV", "p0", 2), "inertia": ("GENCLS", "M", "big")}
    model = two_machines(inputs, outputs, 2.5, events=[GeneratorTrip("small", 0.1)], loads="power", step=0.1)
    runs = model.simulate([[0.6, 40.0]], engine=engine).isel(sample=0)
    assert runs["status"] == "ok"  # the tripped rotor falls many turns behind, and is not counted
    np.testing.assert_allclose(runs["f"], 60 - 0.9 * np.maximum(model.time - 0.1, 0), atol=1e-3)
    np.testing.assert_allclose(runs["rocof"][:5], [0, 0, -0.6, -0.9, -0.9], atol=2e-3)
    assert runs["lost"][1] == pytest.approx(0.6, abs=1e-4) and abs(runs["lost"][2]) < 1e-6


@pytest.mark.parametrize("uncertain", [False, True])
def test_angles_relative_to_a_machine_and_to_the_centre_of_inertia(two_machines, tables, uncertain):
    tables["GENCLS"][0]["M"] = 48
    outputs = {name: ("GENCLS", "delta", name) for name in ("big", "small")}
    outputs |= {"apart": RotorAngle("small", "big"), "central": RotorAngle("small")}
    inputs, sample = ({"M": ("GENCLS", "M", "small")}, [32.0]) if uncertain else ({}, [])
    runs = two_machines(inputs, outputs).simulate([sample])
    np.testing.assert_allclose(runs["apart"], runs["small"] - runs["big"], atol=1e-12)
    np.testing.assert_allclose(runs["central"], runs["apart"] * 48 / (80 if uncertain else 64), atol=1e-12)


def test_reclosing_restores_the_line(two_machines):
    events = [Reclose("south", 0.2), LineTrip("south", 0.1)]
    outputs = {"power": ("GENCLS", "Pe", "small"), "angle": ("GENCLS", "delta", "small")}
    runs = two_machines(outputs=outputs, events=events).simulate([[0.6]]).isel(sample=0)
    strength = (runs["power"] / np.sin(runs["angle"])).values
    np.testing.assert_allclose(strength[[5, -1]] / strength[0], [0.35 / 0.55, 1], rtol=2e-3)


@both_engines
def test_reactive_limits_release_the_voltage(two_machines, tables, engine):
    tables["PV"][0] |= {"v0": 1.05, "qmax": 0.1}
    outputs = {"v": ("Bus", "v", 2), "q": ("GENCLS", "Qe", "small")}
    free, held = (
        two_machines(outputs=outputs, reactive_limits=on).simulate([[0.6]], engine=engine)
        for on in (False, True)
    )
    assert free["v"].values[0, 0] == pytest.approx(1.05) and held["q"].values[0, 0] == pytest.approx(
        0.1, abs=1e-5
    )


def test_changes_are_on_the_system_base_like_inputs(two_machines):
    changed = two_machines({}, changes={("GENCLS", "M", "small"): 30.0}).simulate([[]])
    varied = two_machines({"M": ("GENCLS", "M", "small")}).simulate([[30.0], [16.0]])
    np.testing.assert_allclose(changed["angle"][0], varied["angle"][0], atol=1e-9)
    assert np.abs(varied["angle"][0] - varied["angle"][1]).max() > 0.01


def test_scaling_sharing_and_balancing():
    inputs = {
        "wind": Input("PV", "p0", [2, 3], scale=0.01, shares=[3, 1]),
        "error": Input("PQ", "p0", "PQ_0", added=True, keep_power_factor=True),
    }
    model = GridModel(KUNDUR, inputs, {"f": Frequency()}, balance="all")
    tables = describe_case(KUNDUR)
    load, slack = tables["PQ"].loc["PQ_0"], tables["Slack"]["p0"].item()
    values = dict(zip(model.job.parameters, model.parameter_values([[1600, 0.5]])[0], strict=True))
    assert values == pytest.approx(
        {
            ("PV", "p0", 2): 12,
            ("PV", "p0", 3): 4,
            ("PQ", "p0", "PQ_0"): load["p0"] + 0.5,
            ("PQ", "q0", "PQ_0"): load["q0"] * (1 + 0.5 / load["p0"]),
            ("PV", "p0", 4): 7 - 1.5 * 7 / (7 + slack),
        }
    )
    np.testing.assert_allclose(model.base_sample, [1400, 0])
    np.testing.assert_allclose(model.ratings, [1800, np.nan])


def test_a_parameter_that_another_device_copies_is_set_in_both():
    model = GridModel("ieee14/ieee14_dgprct1.xlsx", {"fn": ("PVD1", "fn", "PVD1_2")}, {"f": Frequency()})
    assert {address[:2] for address in model.job.parameters} == {("PVD1", "fn"), ("DGPRCT1", "fn")}


def test_a_table_is_read_by_its_column_names(two_machines):
    model = two_machines({"power": ("PV", "p0", "2"), "load": ("PQ", "p0", "town")})
    table = pd.DataFrame({"when": ["noon"], "load": [1.1], "power": [0.5]})
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).parameter_values(table), [[0.5, 1.1]])
    assert model.simulate(np.empty((0, 2)))["angle"].shape == (0, 13)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"inputs": {"x": ("pv", "p0", 2)}}, "Input 'x'.*Did you mean 'PV'"),
        ({"inputs": {"x": ("PV", "P0", 2)}}, "Did you mean 'p0'.*'qmax'"),
        ({"inputs": {"x": ("PV", "p0", 7)}}, "no PV with idx 7.*Choose from: 2"),
        ({"inputs": {"x": ("Slack", "p0", 1)}}, "no effect"),
        ({"inputs": {"x": ("PV", "Sn", 2)}}, "changes="),
        ({"inputs": {"x": ("PV", "p0", 2), "y": ("PV", "p0", 2)}}, "'x' already sets"),
        ({"inputs": {"x": ("Toggle", "t", 1)}, "events": []}, "no model in this case named 'Toggle'"),
        ({"outputs": {"y": ("GENCLS", "angle", "small")}}, "Output 'y'.*'delta'"),
        ({"outputs": {"y": ("PV", "q", 2)}}, "only the power flow"),
        ({"outputs": {"y": RotorAngle("tiny")}}, "'big', 'small'"),
        ({"outputs": {"status": Frequency()}}, "cannot be named"),
        ({"events": [LineTrip("west", 0.1)]}, "'north', 'south'"),
        ({"events": [LineTrip("north", 0.0)]}, "0.001 s or later"),
        ({"events": [LineTrip("north", 5.0)]}, "before t_end"),
        ({"events": [Reclose("north", 0.1)]}, "already closed"),
        ({"events": [LineTrip("north", 0.1), LineTrip("north", 0.2)]}, "already open"),
        ({"events": [Reclose("north", 0.1)], "changes": {("Line", "u", "north"): 0}}, "out of service"),
        ({"events": [BusFault(2, 0.2, 0.1)]}, "clear after it starts"),
        ({"changes": {("GENCLS", "J", None): 3}}, "no numeric parameter of GENCLS named 'J'"),
        ({"changes": {("GENCLS", "M", None): 0}}, "GENCLS.M: ANDES would replace a zero"),
        ({"balance": [2]}, "is not an input. Choose from: 1"),
        ({"loads": "impedence"}, "Did you mean 'impedance'"),
        ({"loads": {"power": 0.5}}, "sum to 1"),
        ({"t_end": 1e6}, "the limit is 100,000"),
        ({"t_end": float("nan")}, "positive numbers"),
    ],
)
def test_a_wrong_model_is_refused_by_name(two_machines, keywords, message):
    with pytest.raises(ValueError, match=message):
        two_machines(**keywords)


@pytest.mark.parametrize(
    ("samples", "keywords", "message"),
    [
        ([[0.6]], {}, r"shape \(n, 2\).*power, M"),
        ([0.6, 16.0], {}, r"these have \(2,\)"),
        ([[0.6, 16.0], [0.6, np.nan]], {}, "'M' is NaN in row 1"),
        ([[0.6, "high"]], {}, "must be numbers"),
        ([[0.6, 16.0], [0.6, -1.0]], {}, "Row 1 sets M of GENCLS small to -1"),
        (pd.DataFrame({"power": [0.6], "H": [16.0]}), {}, "no column 'M'"),
        (np.broadcast_to(1.0, (10**9, 2)), {}, "the limit for one call"),
        ([[0.6, 16.0]], {"engine": "fast"}, "'ensemble', 'andes'"),
        ([[0.6, 16.0]], {"workers": 0}, "whole number"),
    ],
)
def test_wrong_samples_are_refused_by_name(two_machines, samples, keywords, message):
    model = two_machines({"power": ("PV", "p0", 2), "M": ("GENCLS", "M", "small")})
    with pytest.raises(ValueError, match=message):
        model.simulate(samples, **keywords)


def test_a_bus_that_andes_leaves_at_zero_volts_is_not_a_finished_run():
    events = [BusFault(8, 0.2, 0.8, 0.01), LineTrip("Line_7", 0.8), LineTrip("Line_8", 0.8)]
    model = GridModel(
        KUNDUR, {"g": ("PV", "p0", 2)}, {"v": ("Bus", "v", 8)}, 1.0, events=events, reactive_limits=True
    )
    runs = model.simulate([[7.0]], engine="andes")
    assert runs["status"] == "unsolved" and runs["v"].min() > 0.1
    assert "0 V with no fault on" in model.explain([7.0])


def test_an_output_of_a_tripped_machine_is_noted():
    def notes(machine):
        return GridModel(KUNDUR, {}, {"f": Frequency(machine)}, events=[GeneratorTrip(2, 1.0)]).notes

    assert [note.partition(":")[0] for note in notes(2)] == ["tripped machine"]
    assert notes(1) == notes(None) == []
