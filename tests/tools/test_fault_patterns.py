import ast
from pathlib import Path

import pytest

from tools.faults import FAULTS


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_each_fault_still_fits_the_code_that_it_breaks(fault):
    sound = (Path(__file__).parents[2] / fault.file).read_text(encoding="utf-8")
    assert ast.dump(ast.parse(fault.injected(sound))) != ast.dump(ast.parse(sound))
