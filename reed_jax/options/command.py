"""Turns options into flags, and runs a command with its errors as messages."""

import argparse
import dataclasses
import logging
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from reed_jax.errors import DivergedError, InputError
from reed_jax.options.declare import flag, kind_of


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
        text = field.metadata["help"] + (f" One of: {', '.join(choices)}." if choices else "")
        text += f" Default: {default}." if show_defaults and default is not None else ""
        how: dict[str, Any] = {"type": kind, "nargs": "+" if many else None}
        how["metavar"] = {int: "N", float: "X"}.get(kind, "NAME" if choices else "TEXT")
        if kind is bool:
            how = {"action": argparse.BooleanOptionalAction}
        text = text.replace("%", "%%")
        parser.add_argument(flag(field.name), default=argparse.SUPPRESS, help=text, **how)


def run_command(command: Callable[[], int]) -> int:
    """Runs a command with its notes on stderr, and turns a user's error into one message."""
    logger, handler = logging.getLogger("reed_jax"), logging.StreamHandler(sys.stderr)
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        return command()
    except (InputError, DivergedError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
