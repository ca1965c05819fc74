"""Files that a released version wrote. Never write them again: add a folder for each new version."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import uqlib as uq
from uqlib.grid import Status
from uqlib.grid.store import Store
from uqlib.study.findings import Findings
from uqlib.study.spec import read_spec

V1 = Path(__file__).parent / "stored" / "v1"
PHYSICAL = {
    "nsf": [0.3017539, 0.2096816, 0.1332416, 0.5949349],
    "maf": [0.6323529, 0.2859532, 0.1, 0.2860726],
    "nice": [0.7596062, 0.3607708, 0.1, 0.3855946],
    "copula": [0.6438143, 0.2780985, 0.1, 0.2820591],
}


@pytest.mark.parametrize("kind", PHYSICAL)
def test_an_input_model(kind):
    model = uq.load_input_model(V1 / f"{kind}.npz")
    assert (model.kind, model.names) == (kind, ["north", "south"])
    assert model.to_physical([[0.3, -1.2], [-2.0, 0.5]]).ravel() == pytest.approx(PHYSICAL[kind], abs=1e-6)


def test_a_result():
    result = uq.load_result(V1 / "result.npz")
    assert (len(result.runs), result.runs.failed.sum(), result.data.shape) == (40, 3, (200, 2))
    assert result.mean == pytest.approx([0.79545222, 0.81110271])
    assert result.std == pytest.approx([0.21513414, 0.15231104])
    assert result.quantile(0.9) == pytest.approx([0.99853566, 0.98188437])
    assert result.failure == pytest.approx(0.03295177)


def test_a_batch_of_runs(tmp_path):
    shutil.copytree(V1 / "runs", tmp_path / "runs")  # a store renames what it cannot read
    (piece,) = Store(tmp_path, "runs", (1, 3)).find(np.array([[0.25], [0.5]]))
    assert piece.status.tolist() == [Status.LOST_SYNCHRONISM, Status.OK]
    np.testing.assert_array_equal(piece.trajectories[:, 0], [[4, np.nan, np.nan], [1, 2, 3]])


def test_a_study_file_and_its_findings():
    spec, ranking = read_spec(V1 / "study.toml"), Findings.load(V1)["ranking"]
    assert {contingency.name for contingency in spec.contingencies} == set(ranking["contingency"])
    assert (spec.run.budget, [bound.below for bound in spec.limits]) == (60, [59.3, -53.5, 0.97])
    assert ranking["risk"].tolist() == pytest.approx([0.16971638, 0.09011894])


def test_a_result_of_version_2():
    result = uq.load_result(V1.with_name("v2") / "result.npz")
    north, south = result.data.T
    assert result.units == {"angle": "rad"} and result.runs.lowest["angle"].shape == (12, 3)
    assert result.mean["angle"].values == pytest.approx(north.mean() + np.arange(3) * south.mean())
    assert result.exceedance(-0.5, direction="below") == (north < 0.5).mean()


def test_a_result_of_version_3_has_the_extremes_of_version_2():
    old, new = (uq.load_result(V1.with_name(name) / "result.npz").runs for name in ("v2", "v3"))
    for part in ("values", "lowest", "highest"):
        np.testing.assert_equal(getattr(new, part), getattr(old, part))
