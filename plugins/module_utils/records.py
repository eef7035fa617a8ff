"""Plain data to dataclasses and back, for settings, state files and the server's replies.

Modules run on hosts that have only the standard library, so this cannot be a validation package.
"""

from __future__ import annotations

import dataclasses
import functools
import json
import math
import operator
import re
import types
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from .errors import NodemendError

T = TypeVar("T")
_UNIONS = (Union, getattr(types, "UnionType", Union))
_ENCODER = json.JSONEncoder(default=vars, separators=(",", ":"), check_circular=False)
_WORDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}
_LIMITS: dict[str, tuple[Any, str]] = {
    "ge": (operator.ge, "be at least"),
    "gt": (operator.gt, "be above"),
    "le": (operator.le, "be at most"),
    "lt": (operator.lt, "be below"),
    "max_length": (lambda value, most: len(value) <= most, "be no longer than"),
    "pattern": (lambda value, pattern: re.search(pattern, value), "match"),
}


def build(kind: type[T], data: object, where: str = "", *, strict: bool = True) -> T:
    """Make `kind` from plain data, or raise one line that names the offending key.

    `Annotated[T, parse]` fields go through `parse`, and `__post_init__` may raise NodemendError.
    With `strict=False` a newer release may add to the data: unknown keys are skipped, and unknown words are kept.
    """
    result: T = _convert(kind, data, where, strict)
    return result


def check_limits(value: Any, where: str = "", limits: Mapping[str, Any] | None = None) -> None:
    """Raise if a field, at any depth, is outside the limits in its metadata, which pydantic reads on the server."""
    for name, limit in (limits or {}).items():
        if value is not None and name in _LIMITS and not _LIMITS[name][0](value, limit):
            raise _refuse(where, f"{value!r:.80} must {_LIMITS[name][1]} {limit}")
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            check_limits(getattr(value, field.name), _inside(where, field.name), field.metadata)
    elif isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            check_limits(item, where)
    elif isinstance(value, float) and not math.isfinite(value):
        raise _refuse(where, f"{value} is not a number")


def to_json(value: object) -> str:
    """JSON for plain data that may hold dataclasses."""
    return _ENCODER.encode(value)


def suggest(word: object, known: Iterable[str]) -> str:
    """The tail of a message about an unknown word: the nearest known one, or all of them."""
    import difflib

    names = sorted(known)
    close = difflib.get_close_matches(str(word), names, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(names)}"


def _refuse(where: str, problem: object) -> NodemendError:
    return NodemendError(f"{where}: {problem}" if where else str(problem))


def _inside(where: str, key: object) -> str:
    return f"{where}.{key}" if where else str(key)


def _convert(kind: Any, data: Any, where: str, strict: bool) -> Any:
    if kind is Any or kind is object or type(data) is kind:
        return data
    if kind is float and type(data) is int:
        return float(data)
    if kind in _WORDS:
        if kind is str and isinstance(data, str):
            return str(data)
        raise _refuse(where, f"expected {_WORDS[kind]}, got {data!r}")
    origin, arguments = _parts(kind)
    if origin is Annotated:
        try:
            return arguments[1](data)
        except NodemendError as error:
            raise _refuse(where, error) from None
    if origin in _UNIONS:
        return None if data is None else _convert(arguments[0], data, where, strict)
    if origin is Literal:
        if data not in arguments and (strict or not isinstance(data, str)):
            raise _refuse(where, f"{data!r} is not known; {suggest(data, map(str, arguments))}")
        return data
    if origin in (list, tuple):
        if not isinstance(data, list) or (origin is tuple and len(data) != len(arguments)):
            raise _refuse(where, f"expected a list, got {data!r}")
        return origin(_convert(arguments[0], item, f"{where}[{index}]", strict) for index, item in enumerate(data))
    if not isinstance(data, dict):
        raise _refuse(where, f"expected keys and values, got {data!r}")
    if origin is dict:
        wanted = arguments[1]
        return {
            str(key): item if type(item) is wanted else _convert(wanted, item, _inside(where, key), strict)
            for key, item in data.items()
        }
    return _record(kind, data, where, strict)


@functools.cache
def _parts(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(kind), get_args(kind)


@functools.cache
def _fields(kind: Any) -> tuple[dict[str, Any], list[str]]:
    hints = get_type_hints(kind, include_extras=True)
    fields = [field for field in dataclasses.fields(kind) if field.init]
    required = [field.name for field in fields if field.default is field.default_factory is dataclasses.MISSING]
    return {field.name: hints[field.name] for field in fields}, required


def _record(kind: Any, data: dict[Any, Any], where: str, strict: bool) -> Any:
    hints, required = _fields(kind)
    values = {}
    for key, item in data.items():
        if key in hints:
            hint = hints[key]
            values[key] = item if type(item) is hint else _convert(hint, item, _inside(where, key), strict)
        elif strict:
            raise _refuse(where, f"unknown key {key!r}; {suggest(key, hints)}")
    for name in required:
        if name not in values:
            raise _refuse(where, f"{name} is missing")
    try:
        return kind(**values)
    except NodemendError as error:
        raise _refuse(where, error) from None
