"""Turns options into flags, and runs a command with its errors as messages."""

import argparse
import dataclasses
import io
import logging
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from reed_jax.errors import DivergedError, InputError
from reed_jax.options.declare import flag, kind_of

# How JAX and the libraries under it say that they could not get memory.
_OUT_OF_MEMORY = re.compile(
    "RESOURCE_EXHAUSTED|out of memory|bad_alloc|allocate memory|start new thread", re.IGNORECASE
)


class Parser(argparse.ArgumentParser):
    """Raises `InputError` for a wrong option, so that it is shown like any other bad input."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def add_flags(
    parser: argparse._ActionsContainer,
    defaults: Any,
    *,
    many: bool = False,
    skip: Sequence[str] = (),
    show_defaults: bool = True,
) -> None:
    """Adds a flag for each field of `defaults`. With `many`, each takes one or more values.

    A flag that is not given is absent from the parsed arguments; see `given`.
    """
    for field in dataclasses.fields(defaults):
        if field.name in skip:
            continue
        kind, choices = kind_of(field), field.metadata["choices"]
        default = getattr(defaults, field.name)
        text = field.metadata["help"]
        if choices:
            text += f" One of: {', '.join(choices)}."
        if show_defaults and default is not None:
            text += f" Default: {default}."
        how: dict[str, Any] = {"type": kind, "nargs": "+" if many else None}
        how["metavar"] = {int: "N", float: "X"}.get(kind, "NAME" if choices else "TEXT")
        if kind is bool:
            how = {"action": argparse.BooleanOptionalAction}
        text = text.replace("%", "%%")
        parser.add_argument(flag(field.name), default=argparse.SUPPRESS, help=text, **how)


def _write_utf8() -> None:
    """A pipe or a file gets UTF-8 on every system. A terminal gets what it can show."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def run_command(command: Callable[[], int]) -> int:
    """Runs a command with its notes on stderr, and turns a user's error into one message."""
    logger, handler = logging.getLogger("reed_jax"), logging.StreamHandler(sys.stderr)
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    _write_utf8()
    try:
        try:
            return command()
        finally:
            sys.stdout.flush()  # so that a closed pipe shows here, and not as Python exits
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        print(
            "error: Ran out of memory. Use a smaller --dim, more --batches or less data, or allow "
            "the process more memory.",
            file=sys.stderr,
        )
        return 1
    except (InputError, DivergedError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
