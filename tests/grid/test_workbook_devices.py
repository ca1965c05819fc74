"""The models that only ANDES's formats hold, against closed forms."""

import json
from dataclasses import replace

import numpy as np
import pytest
from device_bench import AT_REST, STEP, disturbed, simulate
from test_devices import RATING, Unit, write_workbook

from uqlib.grid import GridModel, describe_case
from uqlib.grid.ensemble.engine import EnsembleEngine
from uqlib.grid.stock.engine import StockEngine

pytestmark = pytest.mark.usefixtures("own_cache")


def numbered(*choices):
    return [Unit(bus, *choice) for bus, choice in enumerate(choices, 2)]


def watch(units, names=""):
    return {f"{u.bus} {name}": (u.model, name, u.name) for u in units for name in names.split() or u.outputs}


def edit(files, change):
    tables = json.loads(files[0].read_text())
    change(tables)
    files[0].write_text(json.dumps(tables))


def test_a_unit_of_twice_the_size_does_twice_as_much(tmp_path):
    def double(tables):
        for row in (row for rows in tables.values() for row in rows):
            row |= {key: 2 * row[key] for key in ("Sn", "p0", "En") if key in row}

    models = ("REGCV1", "REGCV2", "REGF1", "REGF2", "REGF3", "ESD1", "Motor5", "HYGOV4")
    units = numbered(*((model, "") for model in models))
    files, outputs = write_workbook(tmp_path, units), watch(units)
    (small,) = simulate(disturbed(files, {}, outputs, t_end=1.3))
    edit(files, double)
    (large,) = simulate(disturbed(files, {}, outputs, t_end=1.3))
    for name in outputs:
        factor = 1 if name.endswith("SOC") else 2
        np.testing.assert_allclose(large[name], factor * small[name], atol=2e-3, err_msg=name)


def test_a_motor_runs_where_its_circuit_meets_its_load(tmp_path):
    (unit,) = units = numbered(("Motor3", ""))
    (run,) = simulate(disturbed(write_workbook(tmp_path, units), {}, watch(units, "p q v slip"), {}, {}, 0.1))
    p, q, v, slip = (run[f"2 {name}"][0] for name in ("p", "q", "v", "slip"))
    x = unit.values
    rotor = 1 / (1 / (x["rr1"] / slip + 1j * x["xr1"]) + 1 / (1j * x["xm"]))
    current = v / (x["rs"] + 1j * x["xs"] + rotor)
    assert complex(p, q) / RATING == pytest.approx(v * np.conj(current), rel=1e-5)
    load = x["c1"] + x["c2"] * (1 - slip) + x["c3"] * (1 - slip) ** 2
    assert abs(current) ** 2 * rotor.real == pytest.approx(load, rel=1e-6) and slip < 0.05


def test_distributed_solar_follows_its_droop_and_recovers_by_its_flag(tmp_path):
    """The voltage is low from 0.2 s to 0.7 s, and high from 1.2 s on."""
    units = numbered(
        ("PVD1", "xc=0 recflag=0"), ("PVD1", "vrflag=0 frflag=1"), ("PVD1", "vrflag=.5 frflag=1")
    )
    voltages = {AT_REST: 0.75, 0.7: 1.0, 1.2: 1.15}
    (run,) = simulate(
        disturbed(write_workbook(tmp_path, units), {}, watch(units, "Qe v Fvl"), voltages, {}, 2)
    )
    for step, edge in ((round(0.65 / STEP), 0.97), (-1, 1.06)):
        added = (run["2 Qe"][step] - run["2 Qe"][0]) / RATING
        assert added == pytest.approx(edge - run["2 v"][step], abs=1e-3) and abs(added) > 0.05
    for bus, recovery in ((3, 0), (4, 0.5)):
        lost = (0.9 - run[f"{bus} v"].min()) / (0.9 - 0.55)  # a little more at the dip's own instant
        assert run[f"{bus} Fvl"][-1] == pytest.approx(1 - (1 - recovery) * lost, abs=0.03) and lost > 0.3


def test_an_order_from_outside_meets_the_limits_on_power(tmp_path):
    orders = {("PVD1", "pmx=.5"): (9, 0.5), ("PVD1", ""): (-9, 0), ("ESD1", "pmx=.6"): (-9, -0.6)}
    orders["EV2", "pmx=.9 pcap=.5"] = 9, 0.45
    units = numbered(*((model, f"{text} ddn=0 recflag=0") for model, text in orders))
    grid = disturbed(write_workbook(tmp_path, units), {}, watch(units, "Pe"), {}, {}, 1.0)
    alter = {"src": "Pext0", "t": 0.1, "method": "="}
    events = [
        ("Alter", alter | {"idx": unit.bus, "model": unit.model, "dev": unit.name, "amount": order})
        for unit, (order, _) in zip(units, orders.values(), strict=True)
    ]
    grid.job = replace(grid.job, events=tuple(events))
    ends = [series[-1] / RATING for series in simulate(grid)[0].values()]
    assert ends == pytest.approx([limit for _, limit in orders.values()], abs=1e-3)


STAGES = {
    "Tfl1": ("fl1", 59.8), "Tfl2": ("fl2", 59.8), "Tfu1": ("fu1", 60.2), "Tfu2": ("fu2", 60.2),
    "Tvl1": ("vl1", 0.9), "Tvl2": ("vl2", 0.9), "Tvl3": ("vl3", 0.9),
    "Tvu1": ("vu1", 1.1), "Tvu2": ("vu2", 1.1),
}  # fmt: skip


@pytest.mark.parametrize("engine", [EnsembleEngine, StockEngine])
def test_each_stage_of_a_protection_trips_after_its_own_time(tmp_path, engine):
    """Each plant has one stage within reach, and the others far off."""
    units, delay = numbered(*[("PVD1", "recflag=0")] * len(STAGES)), 0.25
    far = {
        "fl1": 55,
        "fl2": 54,
        "fu1": 65,
        "fu2": 66,
        "vl1": 0.3,
        "vl2": 0.25,
        "vl3": 0.2,
        "vu1": 1.7,
        "vu2": 1.8,
    }

    def protect(tables):
        tables["BusFreq"] = [{"idx": unit.name, "bus": unit.bus, "Tf": 0.3} for unit in units]
        tables["DGPRCT1"] = [
            dict.fromkeys(("idx", "dev", "busfreq"), unit.name) | far | {"Ven": 1, time: delay, key: level}
            for unit, (time, (key, level)) in zip(units, STAGES.items(), strict=True)
        ]

    edit(files := write_workbook(tmp_path, units), protect)
    outputs = {f"{u.bus} {x}": ("DGPRCT1", x, u.name) for u in units for x in ("lock", "fHz", "v")}
    outputs |= watch(units, "Pe")
    voltages, accelerations = {AT_REST: 0.8, 0.7: 1.2, 1.3: 1.0}, {1.3: -0.03, 1.8: 0.03, 2.8: 0.0}
    (run,) = simulate(disturbed(files, {}, outputs, voltages, accelerations, 3.6), engine=engine)
    for unit, (key, level) in zip(units, STAGES.values(), strict=True):
        signal = run[f"{unit.bus} {'fHz' if key[0] == 'f' else 'v'}"]
        entered = np.argmax(signal < level if key[1] == "l" else signal > level)
        locked = np.argmax(run[f"{unit.bus} lock"] > 0.5)
        assert (locked - entered) * STEP == pytest.approx(delay, abs=2.5 * STEP), key
        assert abs(run[f"{unit.bus} Pe"][locked + round(0.15 / STEP)]) < 0.1, key


def test_what_andes_would_ignore_is_named(tmp_path):
    files = write_workbook(tmp_path, numbered(("REGF1", "Vdip=.5"), ("ZIP", "kpp=10"), ("FLoad", "")))
    edit(files, lambda tables: tables.update(WTARV1=[{"idx": 1, "rego": 1}]))
    case = describe_case(*files)
    assert {text.partition(":")[0] for text in case.departures} == {"REGF1.Vdip", "WTARV1"}
    assert any("kpp + kpi + kpz is 100 (3 1 has 90)" in note for note in case.notes)
    with pytest.raises(ValueError, match="Tfrz"):
        GridModel(
            files[0], {"x": ("REGF1", "Tfrz", "2 1")}, {"v": ("Bus", "v", 2)}, accept=["REGF1.Vdip", "WTARV1"]
        )
