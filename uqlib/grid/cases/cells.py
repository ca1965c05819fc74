"""One row of a case's table, in plain Python types and ANDES's spelling."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Row = dict[str, Any]  # one device's parameters


def clean_row(model: Any, row: dict[str, Any], depart: Callable[[str, str, Any], None]) -> dict[str, Any]:
    """The row without its empty cells and unknown columns. Those that matter are reported to `depart`."""
    clean: dict[str, Any] = {}
    device = row.get("idx", row.get("name", f"number {model.n + 1}"))
    for column, cell in row.items():
        key, value = _spelling(model, column), _plain(cell)
        parameter, name = model.num_params.get(key), f"{model.class_name}.{key}"
        if key not in model.params:
            if key != "uid" and value is not None:
                depart(name, "ANDES has no such parameter, and would skip it", device)
        elif parameter is None or not is_numeric_parameter(parameter):
            if value is not None:  # a spreadsheet turns the idx 2 into 2.0
                clean[key] = int(value) if isinstance(value, float) and value.is_integer() else value
        elif value is None:
            if parameter.default is not None and key not in model.timer_params:
                depart(name, f"ANDES would read an empty cell as {parameter.default}", device)
        else:
            try:
                clean[key] = float(value)
            except TypeError, ValueError:
                raise ValueError(
                    f"{key} of {model.class_name} {device} is {value!r}, which is not a number."
                ) from None
    return clean


def is_empty(cell: Any) -> bool:
    if isinstance(cell, float):
        return math.isnan(cell)
    return cell is None or not str(cell).strip()


def is_numeric_parameter(parameter: Any) -> bool:
    return parameter.vtype in (float, int) and parameter.iconvert is None


def _spelling(model: Any, column: Any) -> str:
    """The parameter that a column names, in any letter case unless that is ambiguous."""
    key = str(column).strip()
    if key in model.params:
        return key
    alike = [name for name in ("uid", *model.params) if name.lower() == key.lower()]
    return alike[0] if len(alike) == 1 else key


def _plain(cell: Any) -> Any:
    value = cell.item() if isinstance(cell, np.generic) else cell
    if is_empty(value):
        return None
    return value.strip() if isinstance(value, str) else value
