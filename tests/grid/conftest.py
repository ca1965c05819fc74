"""Small cases written for these tests."""

import json
from functools import partial

import pytest
lazy import andes

from uqlib.grid import GridModel

# A classical machine (H = 4 s, x' = 0.3 on 200 MVA) feeds a load and a very large machine over two lines.
TWO_MACHINES = {
    "Bus": [{"idx": 1, "Vn": 110}, {"idx": 2, "Vn": 110}],
    "Line": [{"idx": name, "bus1": 1, "bus2": 2, "r": 0, "x": 0.4} for name in ("north", "south")],
    "PQ": [{"idx": "town", "bus": 1, "p0": 1.0, "q0": 0.25}],
    "Slack": [{"idx": 1, "bus": 1, "v0": 1.0, "p0": 0.4}],
    "PV": [{"idx": 2, "bus": 2, "v0": 1.0, "p0": 0.6, "Sn": 200}],
    "GENCLS": [
        {"idx": "big", "bus": 1, "gen": 1, "M": 1e8, "xd1": 1e-4},
        {"idx": "small", "bus": 2, "gen": 2, "M": 8, "xd1": 0.3, "Sn": 200},
    ],
    "Toggle": [{"idx": 1, "model": "Line", "dev": "south", "t": 0.1}],
}


@pytest.fixture(scope="session")
def grid_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("uqlib-cache")


@pytest.fixture(scope="session")
def andes_load(tmp_path_factory):
    """ANDES's own loader. Its parallel generation of code needs dill, which fails on Python 3.15."""
    options = {"pycode_path": str(tmp_path_factory.mktemp("pycode")), "default_config": True}
    andes.System(no_undill=True, **options).prepare(quick=True, nomp=True)
    return partial(andes.load, no_output=True, **options)


@pytest.fixture
def own_cache(grid_cache, monkeypatch):
    monkeypatch.setenv("UQLIB_CACHE", str(grid_cache))


@pytest.fixture
def tables():
    return json.loads(json.dumps(TWO_MACHINES))


@pytest.fixture
def case(tables, tmp_path, own_cache):
    """Writes `tables`, as a test has left them, and returns the path."""

    def write():
        path = tmp_path / "two machines.json"
        path.write_text(json.dumps(tables))
        return path

    return write


@pytest.fixture
def two_machines(case):
    def make(inputs=None, outputs=None, t_end=0.4, **keywords):
        inputs = {"power": ("PV", "p0", 2)} if inputs is None else inputs
        outputs = {"angle": ("GENCLS", "delta", "small")} if outputs is None else outputs
        return GridModel(case(), inputs, outputs, t_end, **keywords)

    return make
