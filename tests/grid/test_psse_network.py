"""PSS/E's networks: against circuits solved here, and against the voltages that public files store."""

import cmath
import os
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import brentq

from uqlib.grid import BusFault, GeneratorTrip, GridModel, LineTrip, describe_case
from uqlib.grid.cases.raw import SECTIONS, fields

pytestmark = pytest.mark.usefixtures("own_cache")
both_engines = pytest.mark.parametrize("engine", ["andes", "ensemble"])

SOURCE = "1 'GENCLS' 1 0 0 /\n"
LOAD = 1 + 0.4j


def unit(
    bus, name, p=0, q=0, v=1.0, mva=100, limits=(-999, 999), remote=0, step_up="0,0,1", on=1, percent=100
):
    return (
        f"{bus},'{name}',{p},{q},{limits[1]},{limits[0]},{v},{remote},{mva},0,0.01,{step_up},{on},{percent}"
    )


def machines(*names):
    return SOURCE + "".join(f"{name.split()[0]} 'GENCLS' {name.split()[1]} 4 1 /\n" for name in names)


def raw_text(version=33, mva=100, **sections):
    """A source at bus 1, a line, and a load at bus 2, but for the sections given."""
    usual = {
        "bus": ["1,'A',230,3", "2,'B',115,1"],
        "load": ["2,'1',1,1,1,100,40"],
        "generator": [unit(1, 1)],
        "branch": [] if "transformer" in sections else ["1,2,'1',0,0.1"],
    }
    given = usual | {name.replace("_", " "): lines for name, lines in sections.items()}
    order = SECTIONS[max(first for first in SECTIONS if first <= version)].split(", ")
    body = [line for name in order for line in [*given.get(name.replace("-", " "), []), "0 /"]]
    return "\n".join([f"0,{mva},{version},0,1,60", "", "", *body, "Q"])


@pytest.fixture
def files(tmp_path):
    def write(dyr=SOURCE, text=None, **sections):
        paths = tmp_path / "case.raw", tmp_path / "case.dyr"
        paths[0].write_text(text or raw_text(**sections))
        paths[1].write_text(dyr)
        return paths

    return write


def start(paths, *variables, inputs=None, samples=((),), engine="andes", **keywords):
    """The variables at time 0, in a row for each sample. They must stay there."""
    outputs = {f"y{k}": variable for k, variable in enumerate(variables)}
    grid = GridModel(paths[0], inputs or {}, outputs, 0.1, dynamics=paths[1], events=[], **keywords)
    runs = grid.simulate(np.array(samples), engine=engine, workers=1)
    assert (runs["status"] == "ok").all()
    values = np.stack([runs[name].values for name in outputs], axis=1)
    np.testing.assert_allclose(values[..., -1], values[..., 0], atol=1e-5)
    return values[..., 0].squeeze()


def phasor(paths, bus=2, **keywords):
    return cmath.rect(*start(paths, ("Bus", "v", bus), ("Bus", "a", bus), **keywords))


def fed_through(impedance, t1=1.0, t2=1.0, drawn=lambda v: LOAD):
    """The voltage of a load behind t1 : 1, the impedance, and 1 : t2, by fixed-point iteration."""
    inner = 1 + 0j
    for _ in range(200):
        inner = 1 / t1 - impedance * np.conj(drawn(abs(inner * t2)) / inner)
    return inner * t2


def two_windings(codes="1,1,1", impedance="0,0.1,100", first="1,0", second="1,0", magnetising="0,0"):
    return [f"1,2,0,'1',{codes},{magnetising},2,'',1", impedance, first, second]


@pytest.mark.parametrize("mva", [10, 1000])
def test_the_system_base_changes_nothing(files, mva):
    paths = files(mva=mva, branch=[f"1,2,'1',{0.01 * mva / 100},{0.1 * mva / 100}"])
    assert phasor(paths) == pytest.approx(fed_through(0.01 + 0.1j), abs=1e-6)


TABLE_FIELDS = "0,0,0,0,0,1.1,0.9,1.1,0.9,33,1"


@pytest.mark.parametrize(
    ("spelling", "exact"),
    [
        ({"first": "1.05,0", "second": "1.1,0"}, (0.1j, 1.05, 1.1)),
        ({"codes": "2,1,1", "first": "241.5,0", "second": "126.5,0"}, (0.1j, 1.05, 1.1)),
        ({"codes": "3,1,1", "first": "1.0,241.5", "second": "1.1,0"}, (0.1j, 1.05, 1.1)),
        ({"first": "1.0,253"}, (0.1j,)),
        ({"codes": "2,1,1", "first": ",0", "second": ",0"}, (0.1j,)),
        ({"first": "1,0,30"}, (0.1j, cmath.rect(1, np.pi / 6))),
        ({"codes": "1,2,1", "impedance": "0.02,0.2,200"}, (0.01 + 0.1j,)),
        ({"codes": "1,3,1", "impedance": "12e6,0.1,200"}, (0.03 + 0.04j,)),
        ({"impedance": "0,0,100", "first": "1.05"}, (0, 1.05)),
        ({"first": f"1.05,0,0,{TABLE_FIELDS}"}, (0.115j, 1.05)),
    ],
)
def test_a_transformer_in_each_spelling(files, spelling, exact):
    paths = files(transformer=two_windings(**spelling), impedance_correction=["1,0.9,0.7,1.0,1.0,1.1,1.3"])
    assert phasor(paths) == pytest.approx(fed_through(*exact), abs=3e-6)
    assert describe_case(*paths).departures == []


@pytest.mark.parametrize(
    ("codes", "magnetising", "first"),
    [("1,1,1", "0.03,-0.04", "1.1"), ("1,1,2", "3.63e6,0.03025", "1.1,253")],
)
def test_the_magnetising_branch_stands_at_the_first_bus(files, codes, magnetising, first):
    paths = files(transformer=two_windings(codes, "0,0.1,200", first, magnetising=magnetising), load=[])
    drawn = start(paths, ("GENCLS", "Pe", "1 1"), ("GENCLS", "Qe", "1 1"))
    np.testing.assert_allclose(drawn, [0.03, 0.04], atol=1e-6)


def three_windings(status=1, circuit=1):
    first = f"1,2,3,'{circuit}',2,2,1,0,0,2,'',{status}"
    return [first, "0,0.2,200,0,0.1,50,0,0.25,100", "241.5", "126.5", "13.8"]


THREE_BUSES = ["1,'A',230,3", "2,'B',115,1", "3,'C',13.8,1"]


def test_three_windings(files):
    one = files(bus=THREE_BUSES, transformer=three_windings())
    second = fed_through(0.1j, 1.05, 1.1)
    assert phasor(one) == pytest.approx(second, abs=1e-6)
    star = second / 1.1 + 0.025j * np.conj(LOAD / (second / 1.1))  # (0.1 + 0.2 - 0.25) / 2
    assert phasor(one, bus=3) == pytest.approx(star, abs=1e-6)
    two = files(bus=THREE_BUSES, transformer=three_windings(3) + three_windings(3, circuit=2))
    assert phasor(two) == pytest.approx(fed_through(0.05j, 1.05, 1.1), abs=1e-6)
    assert describe_case(*two)["Bus"]["u"].to_dict() == {1: 1, 2: 1, 3: 0, 4: 1, 5: 1}


def test_each_end_of_a_line_has_its_own_shunt(files):
    paths = files(branch=["1,2,'1',0,0.1,0.2,0,0,0,0.5,0.7,0.1,0.3"])
    exact = fed_through(0.1j, drawn=lambda v: LOAD + (0.1 - 0.4j) * v**2)
    assert phasor(paths) == pytest.approx(exact, abs=1e-6)


@both_engines
def test_a_load_keeps_its_mix_in_the_power_flow_and_the_run(files, engine):
    def drawn(v):
        return (0.2 + 0.1j) + (0.3 + 0.05j) * v + (0.5 + 0.25j) * v**2

    lines = ["1,2,'1',0,0.2", "1,2,'2',0,0.2"]
    raw, dyr = files(load=["2,'1',1,1,1,20,10,30,5,50,-25"], branch=lines, generator=[unit(1, 1, mva=1e7)])
    settings = {"dynamics": dyr, "events": [LineTrip("1-2 2", 0.05)], "loads": "power"}
    runs = GridModel(raw, {}, {"v": ("Bus", "v", 2)}, 0.1, **settings).simulate([[]], engine=engine)
    exact = [abs(fed_through(x, drawn=drawn)) for x in (0.1j, 0.2j)]
    np.testing.assert_allclose(runs["v"][0, [0, -1]], exact, atol=1e-4)


@both_engines
def test_below_the_knee_a_load_is_an_impedance(files, engine):
    raw, dyr = files(generator=[unit(1, 1, mva=1e7)])
    settings = {"dynamics": dyr, "events": [BusFault(2, 0.05, 1.0, 0.05)], "loads": "power"}
    runs = GridModel(raw, {}, {"v": ("Bus", "v", 2)}, 0.1, **settings).simulate([[]], engine=engine)
    admittance = np.conj(LOAD) / 0.7**2 + 1 / 0.05j
    assert runs["v"][0, -1] == pytest.approx(abs(1 / (1 + 0.1j * admittance)), abs=1e-4)


@both_engines
def test_ties_and_things_out_of_service_change_nothing(files, engine):
    paths = files(
        machines("2 1"),
        bus=[*THREE_BUSES, "4,'D',0,4", "5,'E',0,4", "6,'spare',0,1"],
        load=["3,'1',1,1,1,100,40", "3,'2',0,1,1,50,10", "4,'1',1,1,1,5,1"],
        generator=[unit(1, 1), unit(2, 1, 40, on=0), unit(5, 1, 10)],
        branch=["1,2,'1',0,0.1", "2,3,'1',0,0", "3,4,'1',0,0.1", "4,5,'1',0,0.1", "3,6,'1',0,1" + ",0" * 9],
        two_terminal_dc=["'LINK',0,5,100,500", "1,2,20,5", "2,2,20,5"],
    )
    assert phasor(paths, bus=3, engine=engine) == pytest.approx(fed_through(0.1j), abs=3e-6)


def test_an_island_with_load_must_be_accepted(files):
    paths = files(bus=THREE_BUSES, load=["2,'1',1,1,1,100,40", "3,'1',1,1,1,5,1"])
    with pytest.raises(ValueError, match=r"islands: .*\(3\)"):
        phasor(paths)
    assert phasor(paths, accept=["islands", "load mix"]) == pytest.approx(fed_through(0.1j), abs=1e-6)


def test_each_swing_bus_holds_its_angle_and_its_units_share_by_rating(files):
    paths = files(
        machines("2 1", "2 2"),
        bus=["1,'A',230,3", "2,'B',230,3,1,1,1,1.0,5.0"],
        generator=[unit(1, 1), unit(2, 1, mva=300), unit(2, 2, mva=100)],
    )
    total = 1 + np.sin(np.radians(5)) / 0.1
    powers = start(paths, ("GENCLS", "Pe", "2 1"), ("GENCLS", "Pe", "2 2"))
    np.testing.assert_allclose(powers, [0.75 * total, 0.25 * total], atol=1e-3)


def demand(v, load):
    """The reactive power that holds bus 2 at v, against 1 p.u. at bus 1, with no active flow."""
    return load + v * (v - 1) / 0.1


@both_engines
def test_units_share_by_rating_then_meet_their_limits_in_turn(files, engine):
    paths = files(
        machines("2 big", "2 small"),
        bus=["1,'A',230,3", "2,'B',230,2"],
        load=["2,'1',1,1,1,0,40"],
        generator=[
            unit(1, 1),
            unit(2, "big", v=1.02, mva=200, limits=(-50, 120)),
            unit(2, "small", v=1.02, mva=50, limits=(-20, 20)),
        ],
    )
    variables = ("GENCLS", "Qe", "2 BIG"), ("GENCLS", "Qe", "2 SMALL"), ("Bus", "v", 2)
    keywords = {"inputs": {"q": ("PQ", "q0", "2 1")}, "engine": engine}
    found = start(paths, *variables, samples=[[0.3], [1.1], [2.0], [-2.0]], **keywords)
    exact = [
        [0.8 * demand(1.02, 0.3), 0.2 * demand(1.02, 0.3), 1.02],
        [demand(1.02, 1.1) - 0.2, 0.2, 1.02],
        [1.2, 0.2, brentq(lambda v: demand(v, 2.0) - 1.4, 0.8, 1.2)],
        [-0.5, -0.2, brentq(lambda v: demand(v, -2.0) + 0.7, 0.8, 1.2)],
    ]
    np.testing.assert_allclose(found, exact, atol=1e-4)
    free = start(paths, *variables, samples=[[2.0]], reactive_limits=False, **keywords)
    np.testing.assert_allclose(free, [0.8 * demand(1.02, 2.0), 0.2 * demand(1.02, 2.0), 1.02], atol=1e-4)


@both_engines
def test_plants_hold_a_remote_bus_by_their_percentages_and_leave_a_limit_again(files, engine):
    paths = files(
        machines("3 1", "4 1"),
        bus=["1,'A',230,3", "2,'B',230,1", "3,'C',20,2", "4,'D',20,2"],
        generator=[
            unit(1, 1),
            unit(3, 1, q=60, v=1.01, remote=2, percent=75, limits=(-60, 60)),
            unit(4, 1, q=20, v=1.01, remote=2, percent=25, limits=(-20, 20)),
        ],
        branch=["1,2,'1',0,0.1", "2,3,'1',0,0.05", "2,4,'1',0,0.2"],
    )
    variables = ("GENCLS", "Qe", "3 1"), ("GENCLS", "Qe", "4 1"), ("Bus", "v", 2)
    inputs = {"q": ("PQ", "q0", "2 1")}
    free, limited = start(paths, *variables, inputs=inputs, samples=[[0.1], [1.5]], engine=engine)
    assert free[0] == pytest.approx(3 * free[1], abs=1e-4) and free[2] == pytest.approx(1.01, abs=1e-5)
    assert 0 < free[0] < 0.5 and limited[:2] == pytest.approx([0.6, 0.2]) and limited[2] < 0.95


def test_a_unit_that_is_switched_on_joins_its_plant(files):
    units = [unit(1, 1), unit(2, 1, v=1.02, mva=300), unit(2, 2, v=0.9, on=0)]
    buses, loads = ["1,'A',230,3", "2,'B',230,2"], ["2,'1',1,1,1,0,40"]
    paths = files(machines("2 1", "2 2"), bus=buses, load=loads, generator=units)
    changes = {("PV", "u", "2 2"): 1, ("GENCLS", "u", "2 2"): 1}
    found = start(paths, ("GENCLS", "Qe", "2 1"), ("GENCLS", "Qe", "2 2"), changes=changes)
    np.testing.assert_allclose(found, np.array([0.75, 0.25]) * demand(1.02, 0.4), atol=1e-4)


def test_a_step_up_transformer_in_a_generators_record(files):
    buses = ["1,'A',230,3", "2,'B',230,2"]
    paths = files(
        machines("2 1"), bus=buses, generator=[unit(1, 1), unit(2, 1, 100, 40, step_up="0.01,0.1,1.05")]
    )
    machine = describe_case(*paths)["GENCLS"].query("name == '2 1'")["bus"].item()
    assert phasor(paths) == pytest.approx(1.0, abs=1e-6)  # the unit meets the load, so the line is idle
    assert phasor(paths, machine) == pytest.approx(1 / 1.05 + (0.01 + 0.1j) * np.conj(LOAD) * 1.05, abs=1e-6)


@both_engines
def test_a_generator_without_a_record_is_a_negative_load(files, engine):
    units = [unit(1, 1, 80, mva=1e7), unit(2, "W", 20, 10, limits=(10, 10))]
    raw, dyr = files(bus=["1,'A',230,3", "2,'B',230,2"], generator=units)
    grid = GridModel(raw, {}, {"v": ("Bus", "v", 2)}, 0.1, dynamics=dyr, events=[GeneratorTrip("2 W", 0.05)])
    assert any(note.startswith("netted generators") and "(2 W)" in note for note in grid.notes)
    before = abs(fed_through(0.1j, drawn=lambda v: LOAD - (0.2 + 0.1j)))
    after = abs(fed_through(0.1j, drawn=lambda v: LOAD * (v / before) ** 2))
    np.testing.assert_allclose(
        grid.simulate([[]], engine=engine)["v"][0, [0, -1]], [before, after], atol=1e-4
    )


def solved_buses(voltage, kind=1):
    return ["1,'A',230,3", f"2,'B',230,{kind},1,1,1,{abs(voltage):.5f},{np.degrees(np.angle(voltage)):.4f}"]


SOLVED = fed_through(0.1j, drawn=lambda v: LOAD - (0.5 + 0.1j))  # with 50 MW and 10 Mvar made at bus 2


@pytest.mark.parametrize(
    ("kind", "record", "departure"),
    [
        (2, {"v": 1.05, "limits": (-10, 10)}, None),
        (2, {"v": abs(SOLVED) + 3e-4}, None),
        (2, {"v": abs(SOLVED), "limits": (-5, 5)}, "reactive limits"),
        (1, {"v": 1.05}, "bus types"),
    ],
)
def test_a_solved_file_starts_at_its_own_solution_unless_that_is_ambiguous(files, kind, record, departure):
    units = [unit(1, 1), unit(2, 1, 50, 10, **record)]
    paths = files(machines("2 1"), bus=solved_buses(SOLVED, kind), generator=units)
    names = [text.partition(":")[0] for text in describe_case(*paths).departures]
    assert names == ([departure] if departure else [])
    assert phasor(paths, accept=names) == pytest.approx(SOLVED, abs=2e-5)


def test_edits_of_a_solved_file_act(files):
    def edited(q=10, load=40, **record):
        units, loads = (
            [unit(1, 1), unit(2, 1, 50, q, **{"v": abs(SOLVED)} | record)],
            [f"2,'1',1,1,1,100,{load}"],
        )
        return phasor(files(machines("2 1"), bus=solved_buses(SOLVED, 2), generator=units, load=loads))

    assert abs(edited(v=0.972)) == pytest.approx(0.972, abs=1e-6)
    assert edited(q=5, limits=(-5, 5)) == pytest.approx(
        fed_through(0.1j, drawn=lambda v: 0.5 + 0.35j), abs=1e-6
    )
    assert edited(load=60, limits=(-15, 15)) == pytest.approx(
        fed_through(0.1j, drawn=lambda v: 0.5 + 0.45j), abs=1e-6
    )
    assert edited(on=0) == pytest.approx(fed_through(0.1j), abs=1e-6)


def test_a_tightened_limit_acts_where_the_solution_shows_that_limits_were_observed(files):
    """Bus 3 is a copy of bus 2, whose unit stops on its limit, short of its set point."""
    buses = solved_buses(SOLVED, 2)
    paths = files(
        machines("2 1", "3 1"),
        bus=[*buses, "3" + buses[1][1:]],
        load=[f"{bus},'1',1,1,1,100,40" for bus in (2, 3)],
        generator=[
            unit(1, 1),
            unit(2, 1, 50, 10, 1.05, limits=(-10, 10)),
            unit(3, 1, 50, 10, abs(SOLVED), limits=(-5, 5)),
        ],
        branch=["1,2,'1',0,0.1", "1,3,'1',0,0.1"],
    )
    assert start(paths, ("GENCLS", "Qe", "3 1")) == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"generator": [unit(1, 1), unit(2, 1), unit(2, 2, v=1.03)]}, r"set points: .*\(2 2\)"),
        (
            {
                "generator": [unit(1, 1), unit(2, 1, limits=(0, 0)), unit(2, 2, on=0)],
                "load": ["2,1,1,1,1,600,40"],
            },
            "reactive limits: There is no power flow within them.*2 1 needs",
        ),
    ],
)
def test_settings_that_cannot_be_met_are_refused(files, sections, message):
    with pytest.raises(ValueError, match=message):
        phasor(files(machines("2 1", "2 2"), bus=["1,'A',230,3", "2,'B',230,2"], **sections))


def test_voltages_that_are_no_solution_are_named(files):
    (note,) = (text for text in describe_case(*files()).notes if text.startswith("stored voltages"))
    assert f"bus 2: {abs(fed_through(0.1j)):.4f} for 1.0000" in note and "108 MVA" in note


def test_a_dc_link_can_be_accepted_as_its_solved_power(files):
    voltage = fed_through(0.1j, drawn=lambda v: LOAD + (-0.6 + 0.3j))
    paths = files(bus=solved_buses(voltage), two_terminal_dc=["'LINK',1,5,60,500", "1,2,20,5", "2,2,20,5"])
    with pytest.raises(ValueError, match=r"HVDC: .*\(LINK\)"):
        phasor(paths)
    assert phasor(paths, accept=["HVDC"]) == pytest.approx(voltage, abs=2e-5)


RATINGS = "0," * 12
VERSIONS = {
    30: {
        "bus": ["1,'A',230,3,0,0,1,1,1.0,0,1", "2,'B',115,1,0,20,1,1,1.0,0,1"],
        "switched_shunt": ["2,1,1.1,0.9,0,100,'',10,1,10"],
    },
    31: {"fixed_shunt": ["2,'1',1,0,20"], "switched_shunt": ["2,1,1.1,0.9,0,100,'',10,1,10"]},
    32: {"fixed_shunt": ["2,'1',1,0,20"], "switched_shunt": ["2,1,0,1,1.1,0.9,0,100,'',10,1,10"]},
    35: {
        "bus": THREE_BUSES,
        "load": ["3,'1',1,1,1,110,45,0,0,0,0,1,1,0,10,5,1"],
        "generator": ["1,'1',0,0,999,-999,1.0,0,0,100,0,0.01,0,0,1,1,100"],
        "branch": [f"1,2,'9',0,0.1,0,'spare',{RATINGS}0,0,0,0,0"],
        "switching_device": [f"2,3,'@1',0.0001,{RATINGS}1", f"1,3,'@2',0.0001,{RATINGS}0"],
        "transformer": two_windings(
            impedance="0,0.05,100", first=f"1,0,0,{RATINGS}0,0,0,1.1,0.9,1.1,0.9,33,7"
        ),
        "impedance_correction": ["7," + ",".join(f"{k - 6},1,0" for k in range(6)), "0,2,0,0,0,0"],
        "switched_shunt": ["2,'1',1,0,1,1.1,0.9,0,0,100,'',30,1,1,30"],
        "gne": ["'G','MODEL',1,2,2,0,0", "0,1,1", "0,0"],
    },
}
VERSIONS[36] = VERSIONS[35] | {
    "voltage_droop": ["'SPARE',0,2,0,-10,10,0.99,1.01,0.95,1.05"],
    "rating_set": [f"'SET','breakers',{RATINGS}"],
    "switching_device": ["2,3,'@1',0.0001,'SET',1,1", "1,3,'@2',0.0001,'SET',0,1"],
}


@pytest.mark.parametrize("version", VERSIONS)
def test_each_version_describes_the_same_circuit(files, version):
    text = raw_text(version, **VERSIONS[version])
    if version == 30:
        text = text.replace(",30,0,1,60", " / no version is named")
    exact = fed_through(0.1j, drawn=lambda v: LOAD - 0.3j * v**2)
    assert phasor(files(text=text)) == pytest.approx(exact, abs=3e-6)


def test_fields_with_quotes_comments_and_gaps():
    assert fields("""7 'O'HARE 1/2' ,, "A,B" 8D-2 1E 1e2/ 'note""") == (
        [7, "O'HARE 1/2", None, "A,B", 0.08, "1E", 100.0],
        True,
    )


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"bus": ["1,'A',230,3", "1,'B',115,1"]}, "Line 5 defines bus 1 a second time"),
        ({"bus": ["1,'A',230,2", "2,'B',115,1"]}, "No generator in service stands on a swing bus"),
        ({"generator": [unit(1, 1), unit(1, 1)]}, "generator 1 1 a second time"),
        ({"generator": [unit(1, 1, on=100)]}, r"Field 15 of line 10 should be one of \(0, 1\)"),
        ({"branch": ["1,2,'1',0"]}, "Field 5 of line 12 should be a number, and is missing"),
        ({"transformer": two_windings("1,3,1", "9e9,0.1,100")}, "line 14 cannot exist: its load loss"),
        ({"version": 37}, "version as 37"),
        ({"text": "0 100\n\n\n1,3,0,0,0,0,1,1.04,0,'A',100,2\n0\n"}, "laid out as in version 23"),
    ],
)
def test_a_faulty_network_is_refused_with_the_place(files, sections, message):
    with pytest.raises(ValueError, match=message):
        describe_case(*files(**sections))


@pytest.mark.parametrize(
    "pattern",
    [
        *(f"grids/{name}/*.[rR][aA][wW]" for name in ("activsg200", "saudi", "wecc240")),
        *(f"raw-only/{name}.raw" for name in ("WECC240", "case6_3w")),
    ],
)
def test_public_files_start_at_their_own_voltages(pattern):
    if "UQLIB_REFERENCE_DATA" not in os.environ:
        pytest.skip("UQLIB_REFERENCE_DATA does not name a folder with public cases")
    (path,) = Path(os.environ["UQLIB_REFERENCE_DATA"]).glob(pattern)
    case = describe_case(path)
    assert not case.departures
    assert not {"stored voltages", "power flow"} & {note.partition(":")[0] for note in case.notes}
