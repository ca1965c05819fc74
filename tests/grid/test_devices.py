"""Every model of a machine, a control, a load or a meter, against device_records.py.

Each record gets a unit of its own. They do not affect each other, so one sample changes a parameter of each.
"""

import json
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pytest
from device_bench import AT_REST, STEP, disturbed, parse, record, simulate, write_grid
from device_records import CONTROL, RECORDS, ROUND, UNUSED, WITHOUT_RECORD
from test_renewables import FIELDS

from uqlib.grid import describe_case
from uqlib.grid.cases.case import load_case
from uqlib.grid.devices import catalogue, inherited
from uqlib.grid.stock.engine import StockEngine
from uqlib.grid.stock.system import build_system, initialise, quiet, solve_power_flow

GROUPS = {model.__name__: group for model, group in catalogue.catalogue()}
BLANKS = {model.__name__: model(system=None, config=None) for model, _ in catalogue.catalogue()}
IN_DYR_FILES = {name for name, model in BLANKS.items() if "dyr_fields" in vars(type(model))}
# What a workbook's model, or any of a group, acts on, beside a machine or in its place.
CONVERTER = {"REGCA1": "Sn=200"}
HOSTS = {
    "REGCP1": {"PLL2": "Kp=.05 Ki=.2"},
    "DynLoad": {"PQ": "p0=1 q0=.5 Vn=110"},
    "RenExciter": CONVERTER,
    "RenGovernor": CONVERTER | {"REECA1": CONTROL},
}
WITHOUT_MACHINE = ("SynGen", "RenGen", "RenExciter", "RenGovernor", "DG")
OUTPUTS = {"Exciter": "vout", "TurbineGov": "pout", "PSS": "vsout", "VoltComp": "vcomp"}
INPUTS = {"Exciter": "v", "TurbineGov": "omega", "PSS": "omega"}
RATING = 2.0  # of each unit, on the system base
NOTICEABLE = 5e-4  # several times what Newton's method leaves
EXCITER = "TATB=.2 TB=4 K=30 TE=.06 EMIN=-60 EMAX=60"
# Whole numbers, which variants change. The rest act only with a second shaft, a reversed field current, a
# stabiliser or a limit, and have tests of their own below.
NOT_SCALED = {"MODE", "MODE2", "M", "N", "Rselect", "Flag", "CSWITCH", "VOSc", "rcrfd"}
NOT_SCALED |= set(parse(RECORDS["ZIP"].fields))  # they add up to 100
ONLY_IN_LIMITS = {("EXST1", "KC"), ("EXAC4", "KC"), ("ESST1A", "KC"), ("CSVGN1", "CBASE")}
# A parameter is scaled by 0.8, unless that would start its unit past a limit or change too little.
FACTORS = {
    "D": 5,
    "S10": 2,
    "xd1": 1.2,
    "xd2": 1.1,
    "Ldref": 1.05,
    "Trate": 1.1,
    "Aset": 0.3,
    "Ka": 0.3,
    "db": 4,
    "D12": 4,
}
FACTORS |= {"VCU": 0.75, "VCL": 1.2, "ST2CUT.VCU": 0.1, "ST2CUT.VCL": 0.1}
FACTORS |= dict.fromkeys(("v1", "vt2", "vt3", "ft2", "ft3"), 1.01) | dict.fromkeys(("ft0", "ft1"), 0.99)


class Unit(NamedTuple):
    bus: int
    model: str
    variant: str

    @property
    def name(self):
        return f"{self.bus} 1"

    @property
    def values(self):
        return parse(RECORDS[self.model].fields) | parse(self.variant)

    @property
    def outputs(self):
        return RECORDS[self.model].outputs.split() or [OUTPUTS.get(GROUPS[self.model], "Qe")]

    @property
    def output(self):
        return self.outputs[0]

    @property
    def limits(self):
        """Each limit's expression, and whether it is an upper one."""
        entries = [entry.split(":") for entry in RECORDS[self.model].limits.split(";") if entry]
        return {name: (text, self.values[name] > 0) for names, text in entries for name in names.split()}

    def records(self):
        group, records = GROUPS[self.model], {self.model: self.values} if self.model in IN_DYR_FILES else {}
        if group not in WITHOUT_MACHINE:
            records["GENROU"] = parse(ROUND)
        if group in ("PSS", "VoltComp"):
            records["SEXS"] = parse(EXCITER)
        return "".join(record(self.bus, *item) for item in records.items())

    def rows(self, machines):
        """What a workbook adds to the records. Generators are numbered as their buses."""
        if self.model in IN_DYR_FILES:
            return
        known = {"bus": self.bus, "gen": self.bus, "syn": machines.get(self.bus), "sg": machines[1]}
        hosts = HOSTS.get(self.model) or HOSTS.get(GROUPS[self.model], {})
        rows = {model: parse(text) for model, text in hosts.items()}
        rows[self.model] = parse(RECORDS[self.model].settings) | self.values
        for model, row in rows.items():
            for key, link in BLANKS[model].idx_params.items():
                if link.get_property("mandatory") or link.model in map(GROUPS.get, hosts):
                    row[key] = known.get(key, self.name)
            yield model, {"idx": self.name, "name": self.name} | row


def write_workbook(folder, units):
    """The units' raw and dyr files, as read, with the rows of the models that those cannot hold."""
    files = write_grid(folder, [unit.bus for unit in units], "".join(unit.records() for unit in units))
    read = [(model, row) for model, row in load_case(*files).devices if model != "Netted"]
    machines = {row["bus"]: row["idx"] for model, row in read if GROUPS[model] == "SynGen"}
    tables = defaultdict(list)
    for model, row in read + [row for unit in units for row in unit.rows(machines)]:
        tables[model].append(row)
    (path := folder / "units.json").write_text(json.dumps(tables))
    return path, None


CHOICES = [(model, variant) for model, entry in RECORDS.items() for variant in ("", *entry.variants)]
UNITS = [Unit(bus, *choice) for bus, choice in enumerate(CHOICES, 2)]
PLAIN = {unit.model: unit for unit in UNITS if not unit.variant}
each_unit = pytest.mark.parametrize("unit", UNITS, ids=lambda unit: f"{unit.model} {unit.variant}".strip())
each_model = pytest.mark.parametrize("unit", PLAIN.values(), ids=PLAIN)


class Bench:
    """All the units in one grid, with the fields of the plain ones as its inputs."""

    def __init__(self, folder):
        self.files = write_workbook(folder, UNITS)
        self.case = describe_case(*self.files)
        self.fields = {unit: self._fields(unit) for unit in PLAIN.values()}
        inputs = {f"{u.bus} {name}": (u.model, name, u.name) for u in self.fields for name in self.fields[u]}
        outputs = {f"{u.bus} {name}": (u.model, name, u.name) for u in UNITS for name in self._variables(u)}
        self.grid = disturbed(self.files, inputs, outputs)
        self.base = dict(zip(inputs, self.grid.base_sample, strict=True))
        self.nominal = simulate(self.grid, [self.grid.base_sample])[0]

    def _fields(self, unit):
        names = [name for name, value in unit.values.items() if value and name not in UNUSED | NOT_SCALED]
        return ["M" if name == "H" and GROUPS[unit.model] == "SynGen" else name for name in names]

    def _variables(self, unit):
        read = {
            name for text, _ in unit.limits.values() for name in compile(text.strip(), "", "eval").co_names
        }
        return set(unit.outputs) | read & set(self.case.variables(unit.model).index)

    def evaluate(self, unit, text, run):
        names = {name: run[f"{unit.bus} {name}"] for name in self._variables(unit)}
        words = {"hypot": np.hypot, "rate": lambda x: np.diff(x, prepend=x[0]) / STEP}
        return eval(text, unit.values | names | words)

    def with_changes(self, changes):
        """The run for each (unit, field) in `changes`, with that field at its new value."""
        samples, rows, used = [], {}, dict.fromkeys(self.fields, 0)
        for (unit, name), value in changes.items():
            rows[unit, name] = row = used[unit]
            used[unit] += 1
            if row == len(samples):
                samples.append(dict(self.base))
            samples[row][f"{unit.bus} {name}"] = value
        runs = simulate(self.grid, [list(sample.values()) for sample in samples])
        return {key: runs[row] for key, row in rows.items()}

    def movement(self, unit, run):
        names = [f"{unit.bus} {name}" for name in unit.outputs]
        return max(np.abs(run[name] - self.nominal[name]).max() for name in names)


@pytest.fixture(scope="module")
def bench(tmp_path_factory, grid_cache):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UQLIB_CACHE", str(grid_cache))
        yield Bench(tmp_path_factory.mktemp("units"))


def test_no_model_that_a_case_can_hold_is_left_out():
    named = [*RECORDS, *FIELDS, *inherited.UNUSABLE, *" ".join(WITHOUT_RECORD.values()).split()]
    assert sorted(named) == sorted(GROUPS)


@pytest.mark.parametrize("model", catalogue.MODELS, ids=lambda model: model.__name__)
def test_observables_follow_those_that_they_read(model):
    """ANDES stores their values in the order of dependence, under the names in the order of declaration."""
    instance = model(system=None, config=None)
    later = set(instance.observables)
    for name, observable in instance.observables.items():
        assert not later & set(compile(observable.e_str, name, "eval").co_names)
        later.remove(name)


@each_model
def test_each_field_reaches_the_parameter_of_its_name(bench, unit):
    rows = json.loads(bench.grid.job.case)["devices"]
    (row,) = [row for model, row in rows if (model, row.get("name")) == (unit.model, unit.name)]
    row.setdefault("H", row.get("M", 0) / 2)
    assert all(row.get(name, 0) == value for name, value in unit.values.items())


@each_unit
def test_it_starts_at_rest(bench, unit):
    response = bench.nominal[f"{unit.bus} {unit.output}"]
    assert np.ptp(response[bench.grid.time < AT_REST]) < 1e-6
    assert np.ptp(response) > 10 * NOTICEABLE


@pytest.fixture(scope="module")
def scaled(bench):
    fields = [
        (unit, name) for unit, names in bench.fields.items() for name in names if name not in unit.limits
    ]
    factors = {(u, name): FACTORS.get(f"{u.model}.{name}", FACTORS.get(name, 0.8)) for u, name in fields}
    return bench.with_changes(
        {(u, name): k * bench.base[f"{u.bus} {name}"] for (u, name), k in factors.items()}
    )


@each_model
def test_each_parameter_moves_the_response(bench, scaled, unit):
    idle = [name for (u, name), run in scaled.items() if u == unit and bench.movement(u, run) < NOTICEABLE]
    assert [name for name in idle if (unit.model, name) not in ONLY_IN_LIMITS] == []


def test_a_unit_is_not_moved_by_the_others(bench, scaled):
    """But for GGOV1, whose valve keeps what Newton's method leaves as one controller takes over."""
    unchanged = [unit for unit in UNITS if unit.variant and unit.model != "GGOV1"]
    runs = {id(run): run for run in scaled.values()}.values()
    assert max(bench.movement(unit, run) for unit in unchanged for run in runs) < NOTICEABLE


@pytest.mark.parametrize("model", [model for model, entry in RECORDS.items() if entry.variants])
def test_each_variant_has_a_response_of_its_own(bench, model):
    units = [unit for unit in UNITS if unit.model == model]
    responses = [np.array([bench.nominal[f"{u.bus} {name}"] for name in u.outputs]) for u in units]
    assert all(np.abs(a - b).max() > NOTICEABLE for k, a in enumerate(responses) for b in responses[:k])


@pytest.fixture(scope="module")
def tightened(bench):
    """Each limit, moved halfway from its signal's start to that signal's extreme."""
    limits = {}
    for unit in PLAIN.values():
        for name, (text, is_upper) in unit.limits.items():
            signal = bench.evaluate(unit, text, bench.nominal)
            limits[unit, name] = (signal[0] + (signal.max() if is_upper else signal.min())) / 2
    return limits, bench.with_changes(limits)


@each_model
def test_each_limit_binds(bench, tightened, unit):
    limits, runs = tightened
    for name, (text, is_upper) in unit.limits.items():
        signal, limit = bench.evaluate(unit, text, runs[unit, name]), limits[unit, name]
        reached = signal.max() if is_upper else signal.min()
        noise = 1e-4 / STEP if "rate" in text else 0  # Newton's method leaves this in a difference quotient
        assert abs(reached - limit) < 0.02 * abs(limit - signal[0]) + noise, name
        assert bench.movement(unit, runs[unit, name]) > NOTICEABLE, name


def test_both_engines_run_every_model(bench):
    """Stock ANDES is slow, so this ends after the dip, the fall of frequency and the start of the swell."""
    outputs = {f"{u.bus} {name}": (u.model, name, u.name) for u in UNITS for name in u.outputs}
    (stock,) = simulate(disturbed(bench.files, {}, outputs, t_end=1.6), engine=StockEngine)
    ensemble = {name: bench.nominal[name] for name in outputs}
    gaps = {
        name: np.abs(y - ensemble[name][: len(y)]).max() / np.ptp(ensemble[name]) for name, y in stock.items()
    }
    assert {name: gap for name, gap in gaps.items() if gap > 0.05} == {}


@pytest.fixture(scope="module")
def linearised(bench):
    """The started System, and its Jacobian over states and then algebraic variables."""
    system = build_system(bench.grid.job)
    with quiet():
        system.GGOV1.db.v[:] = -1e-12  # a dead band has no slope
        system.TG2.dbl.v[:], system.TG2.dbu.v[:] = 1e-12, -1e-12
        assert solve_power_flow(system) and initialise(system)
    dae, jacobian = system.dae, np.zeros((system.dae.n + system.dae.m,) * 2)
    for block, row, column in (
        (dae.fx, 0, 0),
        (dae.fy, 0, dae.n),
        (dae.gx, dae.n, 0),
        (dae.gy, dae.n, dae.n),
    ):
        jacobian[np.ravel(block.I) + row, np.ravel(block.J) + column] = np.ravel(block.V)
    return system, jacobian


def diagram_terms(s, x):
    """The words of a `transfer`. `x` holds the unit's parameters and starting values."""

    def slope(e):  # of S(E) E, which is the square of a line through the two points
        roots = np.sqrt([x["E1"] * x["SE1"], x["E2"] * x["SE2"]])
        line = np.polynomial.Polynomial.fit([x["E1"], x["E2"]], roots, 1)
        return 2 * max(line(e), 0) * line.deriv()(e)

    def supply():  # in the rectifier's first mode
        kp = x["KP"] * np.exp(1j * np.radians(x.get("THETAP", 0)))
        current = (x["Id0"] + 1j * x["Iq0"]) / RATING
        source = abs(kp * (x["vd0"] + 1j * x["vq0"]) + 1j * (x["KI"] + kp * x.get("XL", 0)) * current)
        return source - 0.577 * x["KC"] * x["XadIfd0"]

    return x | {
        "s": s,
        "exp": np.exp,
        "lag": lambda t: 1 / (1 + s * t),
        "lead": lambda above, below: (1 + s * above) / (1 + s * below),
        "wash": lambda t: s * t / (1 + s * t),
        "loop": lambda forward, back: forward / (1 + forward * back),
        "slope": slope,
        "supply": supply,
    }


FILTERS = [unit for unit in UNITS if unit.model in ("IEEEST", "PSS2A") and unit.variant[:1] in ("A", "M")]
LINEAR = [u for u in [*PLAIN.values(), *FILTERS] if RECORDS[u.model].transfer and "MODE" not in u.variant]


@pytest.mark.parametrize("unit", LINEAR, ids=lambda unit: f"{unit.model} {unit.variant}".strip())
def test_small_signals_follow_the_diagram(linearised, unit):
    system, jacobian = linearised
    model, group = system.models[unit.model], GROUPS[unit.model]
    device = model.name.v.index(unit.name)
    variables = model.cache.all_vars
    place = {name: v.a[device] + (system.dae.n if v.v_code == "y" else 0) for name, v in variables.items()}
    source = "Pe" if unit.model == "STAB2A" else INPUTS[group]
    own = [place[name] for name in model.cache.vars_int if name != source]
    inertia = np.diag([system.dae.Tf[k] if k < system.dae.n else 0 for k in own])
    start = {f"{name}0": system.dae.xy[k] for name, k in place.items()}
    scale = RATING if group == "TurbineGov" else 1 / RATING if source == "Pe" else 1
    for s in (0.3j, 2j, 6j):
        response = np.linalg.solve(s * inertia - jacobian[np.ix_(own, own)], jacobian[own, place[source]])
        expected = eval(RECORDS[unit.model].transfer, diagram_terms(s, unit.values | start))
        assert response[own.index(place[unit.output])] == pytest.approx(scale * expected, rel=1e-3)
