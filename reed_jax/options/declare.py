"""Declares an option once, for Python, the `reed` command and the sweep.

An option is a field of a frozen dataclass, made by `option`. Its checks follow from that.
"""

import dataclasses
import difflib
import numbers
import sys
import typing
from collections.abc import Collection, Mapping
from typing import Any

from reed_jax.errors import InputError

_KIND_WORDS = {int: "a whole number", float: "a number", bool: "true or false"}


def option(
    default: Any,
    help: str,
    *,
    choices: Collection[str] | None = None,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
) -> Any:
    """A dataclass field of type str, int, float or bool, or one of them or None."""
    limits = {"at least": at_least, "above": above, "at most": at_most, "below": below}
    limits = {words: limit for words, limit in limits.items() if limit is not None}
    metadata = {"help": help, "choices": choices, "limits": limits}
    return dataclasses.field(default=default, metadata=metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def kind_of(field: dataclasses.Field[Any]) -> Any:
    return (typing.get_args(field.type) or (field.type,))[0]


def _within(value: float, words: str, limit: float) -> bool:
    return {
        "at least": value >= limit,
        "above": value > limit,
        "at most": value <= limit,
        "below": value < limit,
    }[words]


def suggestion(word: str, known: Collection[str]) -> str:
    """Says what would have worked in place of `word`."""
    close = difflib.get_close_matches(str(word).lower(), list(known), 1)
    return (f"Did you mean {close[0]!r}? " if close else "") + f"Choose from: {', '.join(known)}."


def check_known(names: Collection[str], known: Collection[str]) -> None:
    """Refuses a name that is not an option."""
    unknown = sorted(set(names) - set(known))
    if unknown:
        raise InputError(f"There is no option {unknown[0]!r}. {suggestion(unknown[0], known)}")


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    kind, name, choices = kind_of(field), flag(field.name), field.metadata["choices"]
    accepted: Any = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        wanted = _KIND_WORDS.get(kind, "text")
        raise InputError(f"{name} must be {wanted}, but is {value!r}.")
    if choices is not None and value not in choices:
        raise InputError(f"{name} does not know {value!r}. {suggestion(value, choices)}")
    if kind is float and not abs(value) <= sys.float_info.max:
        raise InputError(f"{name} must be a finite number, but is {value}.")
    limits = field.metadata["limits"]
    broken = {words: limit for words, limit in limits.items() if not _within(value, words, limit)}
    if broken:
        stated = broken if kind is int else limits  # a count's other limit is far away
        rule = " and ".join(f"{words} {limit}" for words, limit in stated.items())
        raise InputError(f"{name} must be {rule}, but is {value}.")
    return kind(value)


class Options:
    """Base of the option dataclasses: checks every field, and stores it as its plain type."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if value is not None or type(None) not in typing.get_args(field.type):
                object.__setattr__(self, field.name, _checked(field, value))

    @classmethod
    def check_value(cls, name: str, value: Any) -> None:
        """Refuses a value that the option can never have, whatever the others are."""
        _checked(cls.__dataclass_fields__[name], value)  # type: ignore[attr-defined]

    def replace(self, **changes: Any) -> typing.Self:
        """A copy with some options changed."""
        known = self.as_dict()
        check_known(changes, known)
        return type(self)(**{**known, **changes})

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)  # type: ignore[call-overload]


def given(values: Mapping[str, Any], options: Any) -> dict[str, Any]:
    """The entries of `values` that are fields of the option dataclass `options`."""
    return {f.name: values[f.name] for f in dataclasses.fields(options) if f.name in values}
