"""From TOML's tables to dataclasses, by their annotations, with an error that says where a value is wrong."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from uqlib.choices import unknown

WORDS = {str: "text in quotes", int: "a whole number", float: "a number", bool: "true or false"}


class Variants(NamedTuple):
    """A union's dataclasses, each by its "type". A key that they `may_omit` is then None."""

    members: Mapping[str, type]
    may_omit: tuple[str, ...] = ()


Tagged = Mapping[Any, Variants]


def require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _options(kind: Any) -> list[Any]:
    kinds = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    return [option for option in kinds if option is not NoneType]


def build(kind: Any, value: Any, tagged: Tagged, place: str = "") -> Any:
    """`value`, from TOML, as the annotated type `kind`."""
    if kind in tagged and isinstance(value, dict):
        tag, (known, may_omit) = value.get("type"), tagged[kind]
        require(tag is not None, f"{place} needs a type: {', '.join(map(repr, known))}.")
        if str(tag) not in known:
            raise unknown(f"type for {place} named", tag, known)
        given = {key: item for key, item in value.items() if key != "type"}
        return _table(known[str(tag)], given, tagged, place, may_omit)
    for option in _options(kind):
        shape, parts = get_origin(option), get_args(option)
        if is_dataclass(option) and isinstance(value, dict):
            return _table(option, value, tagged, place)
        if shape in (dict, Mapping) and isinstance(value, dict):
            return {key: build(parts[1], item, tagged, f"{place}.{key}") for key, item in value.items()}
        if shape in (list, tuple, Sequence) and isinstance(value, list):
            return (tuple if shape is tuple else list)(
                build(parts[-1], item, tagged, f"{place}[{n}]") for n, item in enumerate(value, 1)
            )
        if option is float and type(value) in (int, float) and math.isfinite(value):
            return float(value)
        if option is not float and type(value) is option:
            return value
        if shape is Literal and value in parts:
            return value
    wanted = " or ".join(dict.fromkeys(map(_describe, _options(kind))))
    raise ValueError(
        f"{place} must be {wanted}, not {'a table' if isinstance(value, dict) else repr(value)}."
    )


def _describe(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return " or ".join(map(repr, get_args(kind)))
    if get_origin(kind) in (list, tuple, Sequence):
        return (
            "a list of tables, each under [[double brackets]]"
            if is_dataclass(get_args(kind)[0])
            else "a list"
        )
    return WORDS.get(kind, "a table")


def _table(kind: Any, given: dict[str, Any], tagged: Tagged, place: str, may_omit: Sequence[str] = ()) -> Any:
    known, inside = {item.name: item for item in fields(kind)}, f"In {place}: " if place else ""
    for key in given:
        if key not in known:
            raise ValueError(f"{inside}{unknown('key', key, known)}")
    for key, item in known.items():
        optional = item.default is not MISSING or item.default_factory is not MISSING
        require(optional or key in (*given, *may_omit), f"{inside}The key {key!r} is missing.")
    values = {
        key: build(known[key].type, item, tagged, f"{place}.{key}".lstrip(".")) for key, item in given.items()
    }
    try:
        return kind(**dict.fromkeys(known.keys() & may_omit) | values)
    except ValueError as error:
        raise ValueError(f"{inside}{error}") from None
