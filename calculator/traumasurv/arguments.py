"""Run-time validation of arguments against type annotations."""

import inspect
import numbers
import reprlib
from collections.abc import Callable, Collection
from functools import wraps
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from traumasurv.errors import InputError

_TYPE_DESCRIPTIONS = {
    int: "a whole number from 0",
    float: "a number",
    str: "text",
    bool: "True or False",
    NoneType: "None",
}


def validate_arguments[**P, ReturnT](function: Callable[P, ReturnT]) -> Callable[P, ReturnT]:
    """Wrap `function` to raise `InputError` for arguments that do not match its signature or annotations."""
    signature, hints = inspect.signature(function), get_type_hints(function)

    @wraps(function, updated=())
    def call_validated(*args: P.args, **kwargs: P.kwargs) -> ReturnT:
        try:
            supplied = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            parameter_names = ", ".join(signature.parameters)
            message = f"{function.__name__}: {error}. It takes {parameter_names}."
            raise InputError(message, "invalid_call") from None
        for name, value in supplied.items():
            if not _matches_type_hint(value, hints[name]):
                expected = _describe_type_hint(hints[name])
                raise InputError(
                    f"`{name}` must be {expected}, not {reprlib.repr(value)}.", "invalid_argument"
                )
        return function(*args, **kwargs)

    return call_validated


def _matches_type_hint(value: Any, hint: Any) -> bool:
    origin, members = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(_matches_type_hint(value, member) for member in members)
    if origin is Literal:
        return isinstance(value, str) and value in members
    if origin is Collection:
        return isinstance(value, Collection) and all(_matches_type_hint(item, members[0]) for item in value)
    if hint is int:  # every int parameter is a count or a seed
        return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= 0
    return hint is Any or isinstance(value, numbers.Real if hint is float else origin or hint)


def _describe_type_hint(hint: Any) -> str:
    origin, members = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType, Literal):
        return " or ".join(map(repr if origin is Literal else _describe_type_hint, members))
    if origin is Collection:
        return f"a list of {_describe_type_hint(members[0])}"
    return _TYPE_DESCRIPTIONS.get(hint) or f"a {(origin or hint).__name__}"
