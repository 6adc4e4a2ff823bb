"""Every public name has a docstring that someone wrote, since the API reference is made of them."""

import ast
import dataclasses
import importlib
import inspect
import textwrap
from typing import NamedTuple

import pytest

MODULES = ("", ".bounds", ".certificates", ".extend", ".io", ".linen", ".nnx", ".options")


def is_written(value):
    """Reads the source: a dataclass or a NamedTuple makes up a `__doc__` of its own."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(inspect.unwrap(value)))).body
    return bool(ast.get_docstring(definition))


@dataclasses.dataclass
class _Record:
    field: int


class _Pair(NamedTuple):
    field: int


class _Described(NamedTuple):
    """Has one."""


def test_a_generated_docstring_does_not_count():
    assert _Record.__doc__ and _Pair.__doc__
    assert [is_written(kind) for kind in (_Record, _Pair, _Described)] == [False, False, True]


@pytest.mark.parametrize("suffix", MODULES)
def test_every_public_function_and_class_has_a_written_docstring(suffix):
    module = importlib.import_module(f"reed_jax{suffix}")
    values = {name: getattr(module, name) for name in module.__all__}
    defined = {name: value for name, value in values.items() if callable(value)}
    assert defined
    assert [name for name, value in defined.items() if not is_written(value)] == []
