"""Plants added to a case, units that go on and off row by row, and the rows' own labels."""

import numpy as np
import pandas as pd
import pytest

from uqlib.grid import BusFault, Frequency, GeneratorTrip, GridModel, Input, MeritOrder, Plant, describe_case

pytestmark = pytest.mark.usefixtures("own_cache")
KUNDUR = "kundur/kundur_full.xlsx"
PLANTS = {"north": Plant(bus=7, rating=570)}  # 600 MVA
WIND = {"wind": Input("PV", "p0", "north", scale=0.01)}


def test_an_added_plant_delivers_its_power_rides_through_a_fault_and_keeps_its_current_limit():
    outputs = {key: ("REGCA1", key, "north") for key in ("Pe", "Qe")}
    outputs |= {f"{key} {bus}": ("Bus", key, bus) for key in "va" for bus in ("north", 7)}
    events = [BusFault(7, 0.2, 0.3, 0.01)]
    model = GridModel(KUNDUR, WIND, outputs, 1.5, events=events, plants=PLANTS, balance="all")
    runs = model.simulate([0.0, 250.0, 570.0], engine="ensemble")
    assert (runs["status"] == "ok").all() and model.ratings == pytest.approx([600])
    start, fault = runs.isel(time=0), runs.isel(time=9)
    np.testing.assert_allclose(start["Pe"], [0, 2.5, 5.7], atol=1e-6)
    sent = start["v north"] * start["v 7"] * np.sin(start["a north"] - start["a 7"]) / (0.15 / 6)
    np.testing.assert_allclose(sent, start["Pe"], atol=1e-5)
    current = np.hypot(fault["Pe"], fault["Qe"]) / fault["v north"] / 6
    assert (fault["Qe"] > 1).all() and (current <= 1.3).all()
    np.testing.assert_allclose(runs["Pe"][:, -1], start["Pe"], atol=0.1)


def test_balance_makes_up_for_a_plant_s_fixed_output():
    def dispatch(inputs, output, sample):
        plants = {"north": Plant(7, 570, output)}
        model = GridModel(KUNDUR, inputs, {"f": Frequency()}, plants=plants, balance="all")
        return model.parameter_values([sample])[0, -3:]

    np.testing.assert_allclose(dispatch({}, 300, []), dispatch(WIND, 0, [300]))
    assert (dispatch({}, 300, []) < 6.5).all()


@pytest.mark.parametrize(
    ("plants", "message"),
    [
        ({"north": Plant(77, 100)}, "Plant 'north'.*no Bus with idx 77"),
        ({"north": Plant(7, 100, output=200)}, "from 0 to its rating"),
        ({"north": Plant(7, "large")}, "are numbers"),
        ({"2": Plant(7, 100)}, "another name"),
    ],
)
def test_a_wrong_plant_is_refused_by_name(plants, message):
    with pytest.raises(ValueError, match=message):
        GridModel(KUNDUR, {}, {"f": Frequency()}, plants=plants)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-03-31", periods=3, freq="h", tz="Europe/Berlin", name="time"),
        pd.Index([7, 3, 7]),
        pd.MultiIndex.from_tuples([("winter", 1), ("winter", 2), ("summer", 1)]),
    ],
)
def test_simulate_keeps_a_table_s_index_and_stream_gives_positions(two_machines, index):
    model, table = two_machines(), pd.DataFrame({"power": [0.4, 0.5, 0.6]}, index)
    runs = model.simulate(table)
    assert list(runs.indexes["sample"]) == list(index)
    np.testing.assert_array_equal(runs["angle"], model.simulate(table.to_numpy())["angle"])
    assert sorted(row for batch in model.stream(table) for row in batch["sample"].values) == [0, 1, 2]


LOAD = {"load": Input("PQ", "p0", "PQ_0", scale=0.01, added=True)}  # MW


def megawatts(model, samples):
    """Each unit's dispatch, and NaN where it is off."""
    values = dict(zip(model.job.parameters, model.parameter_values(samples).T, strict=True))
    return [
        np.where(values.get(("PV", "u", idx), 1), 100 * values["PV", "p0", idx], np.nan) for idx in (2, 3, 4)
    ]


def test_a_merit_order_commits_the_cheapest_units_and_keeps_their_limits():
    """The three units give 2,100 MW in the case. Each runs from its governor's 360 MW to 90% of 900 MW."""
    order = MeritOrder([4, 2, 3], must_run=[3], maximum_mw={2: 500}, reserve=0.1)
    model = GridModel(KUNDUR, LOAD, {"f": Frequency()}, balance=order)
    demands = np.array([500, 900, 1600, 1700, 2070])
    expected = [
        [np.nan, np.nan, np.nan, 450, 450],
        [500, 360, 790, 440, 810],
        [np.nan, 540, 810, 810, 810],
    ]
    np.testing.assert_allclose(megawatts(model, demands - 2100), expected)


def test_a_merit_order_meets_any_demand_in_its_range_alike_in_any_batch():
    model = GridModel(KUNDUR, LOAD, {"f": Frequency()}, balance=MeritOrder([2, 3, 4], minimum_share=0.45))
    demands = np.random.default_rng(0).uniform(405, 3 * 855, 200)
    dispatch = np.array(megawatts(model, demands - 2100))
    np.testing.assert_allclose(np.nansum(dispatch, axis=0), demands)
    assert np.nanmin(dispatch) >= 405 - 1e-9 and np.nanmax(dispatch) <= 855 + 1e-9
    np.testing.assert_array_equal(np.isfinite(dispatch).sum(axis=0), np.ceil(demands / 855))
    np.testing.assert_array_equal(megawatts(model, demands[7:8] - 2100), dispatch[:, 7:8])


def test_explain_names_a_merit_order_that_cannot_meet_the_demand():
    model = GridModel(KUNDUR, LOAD, {"f": Frequency()}, balance=MeritOrder([2, 3, 4], must_run=[3, 4]))
    status, cause, _ = model.explain([600]).splitlines()
    assert status == "no power flow" and "must give 2,700 MW" in cause and "at most 2,565 MW" in cause
    assert "must give 700 MW, and those that must be on (3, 4) give at least 720 MW" in model.explain([-1400])


@pytest.mark.parametrize("engine", ["ensemble", "andes"])
def test_rows_of_one_batch_equal_cases_with_those_units_taken_out(engine):
    keywords = {"t_end": 0.5, "events": [GeneratorTrip(2, 0.1)], "plants": {"north": Plant(9, 900)}}
    order = MeritOrder([2, 3, 4], must_run=[2, 3], maximum_mw={2: 700, 3: 700}, reserve=0)
    wind = {"wind": Input("PV", "p0", "north", scale=0.01)}
    outputs = {"f": Frequency(), "v": ("Bus", "v", 4)}
    runs = GridModel(KUNDUR, wind, outputs, balance=order, **keywords).simulate(
        [100, 700, 2000], engine=engine
    )
    assert list(runs["status"].values) == [
        "ok",
        "ok",
        "no power flow",
    ]  # the last is under the must-run minimum
    for row, change, output in (0, {("PV", "p0", 4): 6.0}, 100), (1, {("PV", "u", 4): 0}, 700):
        change["PV", "p0", "north"] = output / 100
        fixed = GridModel(KUNDUR, {}, outputs, changes=change, **keywords).simulate([[]], engine=engine)
        for name in outputs:
            np.testing.assert_allclose(runs[name][row], fixed[name][0], atol=2e-5)
    assert abs(runs["f"][1, -1] - runs["f"][0, -1]) > 0.005


def test_a_unit_is_off_at_zero_or_by_its_status_and_the_others_make_up_for_it():
    outputs, slack = {"f": Frequency()}, describe_case(KUNDUR)["Slack"]["p0"].item()
    market = GridModel(KUNDUR, {"g": Input("PV", "p0", 4, off_at_zero=True)}, outputs, balance="all")
    status = GridModel(KUNDUR, {"on": ("PV", "u", 4)}, outputs, balance="all")
    each = 700 + 700 * 7 / (14 + slack)
    expected = [[each, 700], [each, 700], [np.nan, 700]]
    np.testing.assert_allclose(megawatts(market, [0, 7]), expected)
    np.testing.assert_allclose(megawatts(status, [0, 1]), expected)
    with pytest.raises(ValueError, match="Row 1 sets u of PV 4 to 0.5"):
        status.simulate([1, 0.5])


@pytest.mark.parametrize(
    ("order", "message"),
    [
        (MeritOrder([2, 2]), "each once"),
        (MeritOrder([2, 4]), "4 is out of service or an input"),
        (MeritOrder([2], must_run=[3]), "not among the merit order's units"),
        (MeritOrder([2], maximum_mw={2: 300}), "its minimum, 360 MW"),
        (MeritOrder([2], reserve=5), "from 0 to 1"),
    ],
)
def test_a_wrong_merit_order_is_refused(order, message):
    with pytest.raises(ValueError, match=message):
        GridModel(KUNDUR, {"g": ("PV", "p0", 4)}, {"f": Frequency()}, balance=order)
