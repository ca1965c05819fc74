"""The README's example runs as printed, and its answer is that of simulating the rows."""

import re
from pathlib import Path

import pytest


def test_the_python_example():
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], names)
    angles = names["grid"].simulate(names["data"][:2000])["angle"]
    assert names["result"].std["angle"].values == pytest.approx(angles.std("sample").values, rel=0.05)
    crossed = float((angles.max("time") > 0.6).mean())
    assert 0 < names["result"].exceedance(0.6) == pytest.approx(crossed, abs=0.005)
