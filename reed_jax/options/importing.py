"""`--import`: runs the modules that register a user's own methods, before any option is read."""

import argparse
import importlib
import pathlib
import sys
import traceback
from collections.abc import Sequence

from reed_jax.errors import InputError
from reed_jax.options.config import AGGREGATORS, DECODER_NAMES, ENCODER_NAMES

_KINDS = (ENCODER_NAMES, DECODER_NAMES, AGGREGATORS)
# For each module that `import_methods` has run, the names that it added to each of `_KINDS`.
_registered: dict[str, list[list[str]]] = {}


def add_import_flag(parser: argparse._ActionsContainer) -> None:
    """Adds `--import`, whose values are the `modules` that `import_methods` takes."""
    parser.add_argument(
        "--import",
        dest="modules",
        action="extend",
        nargs="+",
        default=[],
        metavar="MODULE",
        help="A module or .py file that registers encoders, decoders or aggregators of your own.",
    )


def _run(module: str) -> None:
    """Imports a module, or runs it again in place of what it registered before."""
    earlier = _registered.pop(module, [[] for _ in _KINDS])
    for names, own in zip(_KINDS, earlier, strict=True):
        names[:] = [name for name in names if name not in own]
    counts = [len(names) for names in _KINDS]
    if any(earlier):
        sys.modules.pop(module, None)
    try:
        importlib.import_module(module)
    finally:
        _registered[module] = [names[n:] for names, n in zip(_KINDS, counts, strict=True)]


def _cause(error: Exception) -> str:
    """The error, with the last line of the user's own code that led to it."""
    ours = (str(pathlib.Path(__file__).parents[1]), sys.prefix, sys.base_prefix, "<")
    frames = [
        x for x in traceback.extract_tb(error.__traceback__) if not x.filename.startswith(ours)
    ]
    place = f"{frames[-1].filename}, line {frames[-1].lineno}: " if frames else ""
    return f"{place}{type(error).__name__}: {error}"


def import_methods(modules: Sequence[str]) -> None:
    """Imports each of `modules`: the path of a .py file, or a name as `import` takes it.

    The file's folder, or else the working directory, joins the module search path. A module that an
    earlier call imported is run again, so that a notebook sees an edit to it.
    """
    for given in dict.fromkeys(modules):
        path = pathlib.Path(given).expanduser().resolve()
        is_file = given.endswith(".py") or path.is_file()
        if is_file and not path.is_file():
            raise InputError(f"--import {given}: there is no such file.")
        folder, module = (path.parent, path.stem) if is_file else (pathlib.Path.cwd(), given)
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
        importlib.invalidate_caches()
        try:
            _run(module)
        except Exception as error:
            raise InputError(f"--import {given} failed. {_cause(error)}") from error
        found = getattr(sys.modules[module], "__file__", None)
        if is_file and (found is None or not path.samefile(found)):
            raise InputError(
                f"--import {given}: another module is named {module}. Rename the file."
            )
