"""The ensemble engine against stock ANDES on whole cases. benchmarks/engine.py does so at full length."""

import json
from dataclasses import replace

import numpy as np
import pytest

from uqlib.grid import BusFault, GeneratorTrip, GridModel, LineTrip
from uqlib.grid.cache import Recent, cache_directory
from uqlib.grid.ensemble import engine as ensemble
from uqlib.grid.ensemble.engine import EnsembleEngine
from uqlib.grid.ensemble.lanes import LANES
from uqlib.grid.job import Status, Unsupported
from uqlib.grid.stock.engine import StockEngine
from uqlib.grid.stock.system import build_system

pytestmark = pytest.mark.usefixtures("own_cache")

SOLAR, FAULT = "ieee14/ieee14_solar.xlsx", [BusFault(9, 0.1, 0.2, 0.15)]
MACHINES = [f"GENROU_{number}" for number in (1, 2, 4)]
OUTPUTS = [("GENROU", name, machine) for name in ("delta", "omega") for machine in MACHINES]
OUTPUTS += [("Bus", "v", bus) for bus in (2, 8, 14)]


def job(case=SOLAR, events=FAULT, t_end=0.6, outputs=OUTPUTS, settings=None, **keywords):
    changes = {("TGOV1", "VMIN", None): 0.0}
    keywords.setdefault("raise_limits", True)
    changes |= {(*name.split("."), None): value for name, value in (settings or {}).items()}
    named = {f"output {k}": output for k, output in enumerate(outputs)}
    return GridModel(
        case, {"p": ("PV", "p0", 5)}, named, t_end, events=events, changes=changes, **keywords
    ).job


def fine_run(job, sample):
    """Stock ANDES at a fine step, and the kinds of limiter and flag that changed on the way."""
    system, seen = build_system(job), {}

    def watch(time, system):
        for model in system.exist.pflow_tds.values():
            for part in model.discrete.values():
                seen.setdefault(part, set()).add(np.hstack(part.get_values()).tobytes())
            for part in model.services_var.values():
                seen.setdefault(part, set()).add(part.v.tobytes())

    system.TDS.callpert = watch
    trajectories, status = StockEngine(job, step=job.step / 6).solve(system, sample)
    assert status == Status.OK
    return trajectories, {type(part).__name__ for part, states in seen.items() if len(states) > 1}


DIP = {"REECA1.Vdip": 0.9, "REECA1.Vup": 1.2, "REECA1.Kqv": 2, "REECA1.Thld": -0.15, "REPCA1.Vfrz": 0.95}
RAMPS = {"REECA1.dPmax": 1e-4, "REECA1.dPmin": -1e-4, "REGCA1.Iqrmax": 0.01, "REGCA1.Iqrmin": -0.01}
RAMPS |= {"REPCA1.Fflag": 1, "REPCA1.PLflag": 1, "REPCA1.fdbd1": 0, "REPCA1.fdbd2": 0, "REPCA1.Dup": 20}


@pytest.mark.parametrize(
    ("keywords", "power", "driven"),
    [
        ({"settings": DIP}, 0.3, {"Previous", "VarService"}),
        (
            {"settings": RAMPS, "events": [GeneratorTrip("GENROU_3", 0.1)]},
            0.3,
            {"Previous", "VarService"},
        ),
        ({"reactive_limits": True, "loads": {"power": 0.3, "current": 0.7}}, 0.0, {"AntiWindup"}),
        ({"case": "ieee14/ieee14_exac1.xlsx"}, 0.3, {"AntiWindup"}),
        ({"case": "ieee14/ieee14.raw", "dynamics": "ieee14/ieee14.dyr"}, 0.3, {"Limiter"}),
    ],
)
def test_no_less_accurate_than_stock_andes_while_limiters_act(keywords, power, driven):
    this, samples = job(**keywords), np.array([[power]])
    truth, changed = fine_run(this, samples[0])
    ours, stock = (
        np.abs(engine(this).run(samples)[0][0] - truth)[: len(OUTPUTS)].reshape(3, -1).max(axis=1)
        for engine in (EnsembleEngine, StockEngine)
    )
    assert driven <= changed
    assert (ours <= 1.5 * stock).all()


def test_power_flow_initialisation_and_their_failures_are_those_of_andes():
    outputs = [*OUTPUTS, ("ESST3A", "VB_y", "ESST3A_2"), ("REECA1", "Iqmax", 1)]
    this = job(events=[], t_end=1 / 30, outputs=outputs, settings={"TGOV1.VMIN": 0.3}, reactive_limits=True)
    samples = np.array([[0.0], [0.3], [1.2], [60.0]])
    (ours, status), (stock, stock_status) = EnsembleEngine(this).run(samples), StockEngine(this).run(samples)
    assert list(status) == list(stock_status)
    assert set(status) == {Status.OK, Status.INITIALISATION_FAILED, Status.NO_POWER_FLOW}
    np.testing.assert_allclose(ours, stock, atol=1e-5)


@pytest.fixture
def stressed(two_machines):
    """More power loses synchronism; more load, held constant, collapses the voltage once a line is out."""
    inputs = {"power": ("PV", "p0", 2), "load": ("PQ", "p0", "town")}
    return lambda: two_machines(inputs, t_end=1.0, events=[LineTrip("south", 0.1)], loads="power").job


def test_a_failing_sample_does_not_alter_its_neighbours(tables, stressed):
    tables["PQ"][0]["bus"] = 2
    engine = EnsembleEngine(stressed())
    samples = np.random.default_rng(0).uniform([0, 0], [5, 5], (3 * LANES + 5, 2))
    together, status = engine.run(samples)
    assert {Status.OK, Status.LOST_SYNCHRONISM} <= set(status)
    alone = np.concatenate([engine.run(sample[None])[0] for sample in samples])
    np.testing.assert_array_equal(together, alone)
    assert (np.isnan(together[:, 0, -1]) == (status != Status.OK)).all()


def test_second_order_in_time(two_machines):
    angles = [
        EnsembleEngine(two_machines(t_end=1.0, step=0.02 / 2**k).job).run(np.array([[0.6]]))[0][0, 0, :: 2**k]
        for k in range(3)
    ]
    assert np.abs(angles[0] - angles[1]).max() / np.abs(angles[1] - angles[2]).max() == pytest.approx(
        4, rel=0.1
    )


def test_altered_parameters_and_an_island_follow_andes(tables, two_machines):
    tables["Bus"].append({"idx": 3, "Vn": 110})
    tables["Line"].append({"idx": "spur", "bus1": 2, "bus2": 3, "r": 0.01, "x": 0.1})
    tables["PQ"].append({"idx": "village", "bus": 3, "p0": 0.2, "q0": 0.05})
    tables["Toggle"] = [{"idx": 1, "model": "Line", "dev": "spur", "t": 0.21}]
    change = {"model": "GENCLS", "dev": "small", "src": "tm0", "attr": "v"}
    tables["Alter"] = [
        change | {"t": 0.05, "method": "+", "amount": 0.2},
        change | {"t": 0.1, "method": "*", "amount": 0.5},
    ]
    this, samples = two_machines(step=1 / 200).job, np.array([[0.8]])
    stock = StockEngine(this).run(samples)[0][:, 0]
    np.testing.assert_allclose(EnsembleEngine(this).run(samples)[0][:, 0], stock, atol=2e-3 * np.ptp(stock))


@pytest.mark.parametrize("fault", [BusFault(9, 0.1, 0.2), BusFault(4, 0.1, 0.2, 0.1)])
def test_removing_buses_changes_no_voltage(fault):
    """A bus stays an unknown if its angle is an output."""
    voltages, angles = ([("Bus", name, bus) for bus in range(1, 15)] for name in "va")
    events = [fault, LineTrip("Line_12", 0.2)]
    removed, kept = (
        EnsembleEngine(job("ieee14/ieee14_full.xlsx", events, outputs=outputs)).run(np.array([[0.3]]))[0][0]
        for outputs in (voltages, voltages + angles)
    )
    assert removed[:14].min() < 0.8
    np.testing.assert_allclose(removed[:14], kept[:14], atol=1e-5)


def test_a_bus_between_a_reactance_and_its_opposite_still_joins_its_neighbours(tables, two_machines):
    tables["Bus"] += [{"idx": idx, "Vn": 110} for idx in (3, 4)]
    plain = two_machines().job
    tables["Line"][0]["bus2"] = 3
    tables["Line"].append({"idx": "coil", "bus1": 3, "bus2": 4, "r": 0, "x": 0.25})
    tables["Line"].append({"idx": "capacitor", "bus1": 4, "bus2": 2, "r": 0, "x": -0.25})
    angles = [EnsembleEngine(this).run(np.array([[0.6]]))[0][0, 0] for this in (plain, two_machines().job)]
    np.testing.assert_allclose(*angles, atol=1e-5)


def test_a_collapsed_voltage_recovers_past_the_knee_of_its_load(tables, two_machines):
    """With both lines back, these loads have just lost their solution below 0.7 p.u."""
    tables["Bus"].append({"idx": 3, "Vn": 110})
    tables["Line"] += [{"idx": name, "bus1": 1, "bus2": 3, "r": 0, "x": 0.4} for name in ("east", "west")]
    tables["PQ"].append({"idx": "works", "bus": 3, "p0": 3.2, "q0": -1.3})
    tables["Toggle"] = [{"idx": t, "model": "Line", "dev": "east", "t": t} for t in (0.1, 0.2)]
    this = two_machines({"p": ("PQ", "p0", "works")}, {"v": ("Bus", "v", 3)}, loads="power").job
    power = np.linspace(3.1, 3.3, 9)
    runs, status = EnsembleEngine(this).run(power[:, None])
    half = (1 + 2 * 1.3 * 0.2) / 2  # v^4 - (1 - 2 Q x) v^2 + x^2 (P^2 + Q^2) = 0
    upper = np.sqrt(half + np.sqrt(half**2 - 0.2**2 * (power**2 + 1.3**2)))
    assert (status == Status.OK).all() and (runs[:, 0, 5] < 0.5).all()
    np.testing.assert_allclose(runs[:, 0, -1], upper, atol=1e-3)


def test_a_damaged_program_is_recorded_again(two_machines, monkeypatch):
    this, samples = two_machines().job, np.array([[0.5]])
    first = EnsembleEngine(this).run(samples)[0]
    np.testing.assert_array_equal(EnsembleEngine(this).run(samples)[0], first)
    for path in (cache_directory() / "programs").iterdir():
        content = bytearray(path.read_bytes())
        content[len(content) // 3] ^= 0xFF
        path.write_bytes(content)
    monkeypatch.setattr(ensemble, "_programs", Recent(1))
    np.testing.assert_array_equal(EnsembleEngine(this).run(samples)[0], first)


def test_a_device_that_cannot_be_recorded_is_named(two_machines):
    this = two_machines().job
    case = json.loads(this.case)
    case["devices"].append(["FreqDiv", {"idx": 1, "bus": 1}])
    with pytest.raises(Unsupported, match="FreqDiv has hand-written equations"):
        EnsembleEngine(replace(this, case=json.dumps(case).encode()))


def test_a_flat_start_with_reactive_limits_has_a_power_flow(tables, two_machines):
    """Without the generators, a flat network's Jacobian is singular, so they must be eliminated first."""
    tables["Bus"].append({"idx": 3, "Vn": 110})
    tables["Line"].append({"idx": "spur", "bus1": 1, "bus2": 3, "r": 0, "x": 0.1})
    tables["PV"][0] |= {"v0": 1.02, "qmin": -99, "qmax": 99}
    tables["PV"].append(tables["PV"][0] | {"idx": 3, "bus": 3})
    tables["GENCLS"].append(tables["GENCLS"][1] | {"idx": "third", "bus": 3, "gen": 3})
    this = two_machines(outputs={"a": ("Bus", "a", 2)}, events=[], reactive_limits=True).job
    power = np.linspace(-0.5, 2, 8)
    runs, status = EnsembleEngine(this).run(power[:, None])
    assert (status == Status.OK).all()
    np.testing.assert_allclose(runs[:, 0, 0], np.arcsin(0.2 * power / 1.02), atol=1e-6)
