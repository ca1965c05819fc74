"""What each parameter of a case's models is used for, worked out from the models' own definitions.

A sample's values are written into a System that is already set up. They have their effect only if equations
read them afterwards, and nothing was settled from them before.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from inspect import isfunction
from typing import Any

import numpy as np
from andes.core.discrete import Discrete, ShuntAdjust, Switcher
from andes.core.param import ExtParam
from andes.core.service import BaseService, DataSelect, ExtService, FlagCondition, InitChecker

from uqlib.grid.devices.inherited import UNREAD

Quantity = tuple[str, str]  # a model's name, and that of one of its parameters, services or limiters
# The power flow solves for these. Its equations name them only to divide a bus's power among several units.
SOLVED_FOR = {("Slack", "p0"), ("Slack", "q0"), ("PV", "q0")}


def describe_usage(system: Any, described: dict[str, dict[str, Any]]) -> None:
    """Add "usage" and "copy_scales" to each described model of a System that is set up, and not yet solved.

    A parameter's usage is the first of these that applies:
    "set-up": it selects a mode or a per-unit base as the case is loaded.
    "equations": an equation reads it, directly or through services, limiters and other models' copies.
    "first guess": it only gives the power flow a starting value.
    "none": nothing reads it.
    """
    models = {name: system.models[name] for name in described}
    sources: dict[Quantity, set[Quantity]] = defaultdict(set)
    roots: dict[str, set[Quantity]] = {"set-up": set(), "equations": set(), "first guess": set()}
    for name, model in models.items():
        for key, part in vars(model).items():
            if isinstance(part, ExtParam | ExtService):
                owners = [other for other in models if part.model in (other, models[other].group)]
                sources[name, key] |= {(owner, part.src) for owner in owners}
            elif isinstance(part, BaseService | Discrete) and not isinstance(part, InitChecker):
                sources[name, key] |= {(name, source) for source in _read_by(model, part)}
                if _is_settled_at_set_up(part):
                    roots["set-up"].add((name, key))
        roots["set-up"] |= {(name, "Sn"), (name, "Vn")}  # per-unit values have been converted with these
        for key, part in model.discrete.items():
            for flag in part.get_names():
                sources[name, flag].add((name, key))
        variables = (model.cache.all_vars | model.observables).values()
        starts = {
            (name, source) for variable in variables for source in _names_in(variable, "v_str", "v_iter")
        }
        roots["first guess" if model.flags.pflow else "equations"] |= starts
        roots["equations"] |= {(name, source) for source in _read_while_running(model, variables)}

    reached = {usage: _reachable(start, sources) for usage, start in roots.items()}
    reached["equations"] -= SOLVED_FOR | {(name, key) for name, keys in UNREAD.items() for key in keys}
    for name, model in models.items():
        described[name]["usage"] = {
            key: next((usage for usage in reached if (name, key) in reached[usage]), "none")
            for key in described[name]["values"]
        }
        described[name]["copy_scales"] = {
            key: np.asarray(copy.pu_coeff, float).tolist()
            for key, copy in model.params_ext.items()
            if copy.pu_coeff is not None and np.any(np.asarray(copy.pu_coeff) != 1)
        }


def _names_in(part: Any, *expressions: str) -> list[str]:
    texts = (getattr(part, expression, None) for expression in expressions)
    return [name for text in texts if text is not None for name in re.findall(r"[A-Za-z_]\w*", str(text))]


def _read_by(model: Any, part: Any) -> Iterator[str]:
    """The quantities in a service's formula, and those that a service or a limiter was built from."""
    yield from _names_in(part, "v_str", "source")  # a remembered value names its source
    for argument in vars(part).values():
        name = getattr(argument, "name", None)
        if isinstance(name, str) and getattr(model, name, None) is argument:
            yield name


def _read_while_running(model: Any, variables: Iterable[Any]) -> Iterator[str]:
    for variable in variables:
        yield from _names_in(variable, "e_str")
        if (time_constant := getattr(variable, "t_const", None)) is not None:
            yield from _names_in(time_constant, "name")
    for key, part in model.discrete.items():
        if part.has_check_eq or isinstance(part, ShuntAdjust):  # these act without appearing in an equation
            yield key
    for kind in type(model).__mro__:
        if not kind.__module__.startswith("andes.core"):  # the model's own hand-written methods
            for method in vars(kind).values():
                if isfunction(method) and not _builds_model(method):
                    yield from method.__code__.co_names


def _builds_model(method: Any) -> bool:
    """A constructor or its helper names every parameter. Unlike a method that runs, it reads no `.v`."""
    return method.__name__ == "__init__" or "v" not in method.__code__.co_names


def _is_settled_at_set_up(part: Any) -> bool:
    if isinstance(part, Switcher | DataSelect | FlagCondition):
        return True
    is_formula = hasattr(part, "v_str")
    return not is_formula and getattr(part, "_v", None) is not None and getattr(part, "cache", True)


def _reachable(start: set[Quantity], sources: dict[Quantity, set[Quantity]]) -> set[Quantity]:
    reached, pending = set(start), list(start)
    while pending:
        new = sources.get(pending.pop(), set()) - reached
        reached |= new
        pending += new
    return reached
