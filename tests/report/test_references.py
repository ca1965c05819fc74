import json

import numpy as np
import pytest
import xarray as xr

from uqlib.grid import describe_case
from uqlib.inputs.synthetic import bimodal_law, copula_law
from uqlib.report import project_root, references
from uqlib.report.grids import GB_UNITS, gb
from uqlib.report.references import STUDIES, compute_reference, load_reference, save_reference, simulate_all


class Ramp:
    """Stands in for a grid: the second input times the time, so its moments have closed forms."""

    output_names, time = ["angle"], np.array([1.0, 2.0])

    def __init__(self, offset=0.0, fails_above=np.inf):
        self.offset, self.fails_above = offset, fails_above

    def simulate(self, samples, **keywords):
        status = np.where(samples[:, 1] > self.fails_above, "diverged", "ok")
        angle = samples[:, 1:2] * self.time + self.offset
        return xr.Dataset({"angle": (("sample", "time"), angle), "status": ("sample", status)})


@pytest.fixture
def stored(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    monkeypatch.setattr(references, "project_root", lambda: tmp_path)
    content = compute_reference(Ramp(), copula_law(), 256)
    save_reference("ieee14_copula", content)
    return content


def test_a_reference_is_within_its_standard_error_of_the_closed_form(stored):
    reference = load_reference("ieee14_copula", Ramp(), copula_law())
    error = reference.error(0.5 * Ramp.time, 0.6 / np.sqrt(12) * Ramp.time).total
    assert reference.runs == 8 * 256
    assert error < 4 * reference.standard_error < 0.01


@pytest.mark.parametrize("grid, law", [(Ramp(offset=1e-3), copula_law()), (Ramp(), bimodal_law())])
def test_a_changed_grid_or_law_makes_a_reference_stale(stored, grid, law):
    with pytest.raises(AssertionError, match="make references ONLY=ieee14_copula"):
        load_reference("ieee14_copula", grid, law)


def test_a_newer_format_and_unknown_names_are_refused(stored):
    with pytest.raises(ValueError, match="Choose from: 'angle'"):
        load_reference("ieee14_copula", Ramp(), copula_law(), "speed")
    with pytest.raises(ValueError, match="Did you mean 'gb_18'"):
        load_reference("gb18", Ramp(), copula_law())
    save_reference("ieee14_copula", stored | {"version": 2})
    with pytest.raises(ValueError, match="has format 2"):
        load_reference("ieee14_copula", Ramp(), copula_law())


def test_a_failed_run_stops_the_study():
    with pytest.raises(RuntimeError, match=r"1 of 2 runs failed; the first \(diverged\)"):
        simulate_all(Ramp(fails_above=0.5), np.array([[0, 0.1], [0, 0.9]]))


@pytest.mark.parametrize("name", STUDIES)
def test_each_study_is_stored_at_its_stated_size(name):
    content = json.loads((project_root() / "data" / "references" / f"{name}.json").read_text())
    assert (content["scrambles"], content["points"]) == (references.SCRAMBLES, STUDIES[name][2])


def test_gb_sites_are_large_generators_in_falling_order_of_angle():
    case = describe_case("GBnetwork/GBnetwork.xlsx")
    units = case["PV"].loc[list(GB_UNITS)]
    assert len(set(GB_UNITS)) == 36 and (units["p0"] >= 2.5).all()
    assert (case["GENCLS"].set_index("gen").loc[list(GB_UNITS), "Sn"] >= 600).all()
    assert case["Bus"].loc[units["bus"], "a0"].is_monotonic_decreasing


def test_gb_has_the_same_wind_for_any_number_of_sites():
    six, eighteen = gb(6), gb(18)
    np.testing.assert_allclose(
        six.parameter_values(np.ones((1, 6))), eighteen.parameter_values(np.ones((1, 18)))
    )
    with pytest.raises(ValueError, match="from 1 to 36"):
        gb(40)
