"""What a command sets before JAX starts. Importing the library sets none of it."""

import contextlib
import os
import pathlib
import re
import sys
import warnings
from collections.abc import Iterable
from typing import Any

import platformdirs

_CACHE_BYTES = 2**30  # beyond this, the programs that were used longest ago are dropped
_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '([\w.-]+)'")


def _compilation_cache() -> pathlib.Path | None:
    """A folder for compiled programs. Without one a command works all the same."""
    base = os.environ.get("REED_CACHE") or platformdirs.user_cache_dir("reed_jax")
    folder = pathlib.Path(base, "compiled").expanduser()
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None


def _last_use(entry: pathlib.Path) -> pathlib.Path:
    """The file in which JAX notes when it last used the entry NAME-HASH-cache."""
    return entry.with_name(entry.name.removesuffix("cache") + "atime")


def _drop(entries: Iterable[pathlib.Path]) -> None:
    for entry in entries:
        with contextlib.suppress(OSError):  # another process was quicker
            entry.unlink()
            _last_use(entry).unlink()


def _keep_sound(folder: pathlib.Path) -> None:
    """Drops the entries that JAX would trip over for ever, so that it compiles them again.

    One whose writer was killed has no time of last use, which fails every later write. A damaged
    one shows only when it is read, and JAX then warns of it but never replaces it.
    """
    _drop(entry for entry in folder.glob("*-cache") if not _last_use(entry).exists())
    show = warnings.showwarning

    def drop_or_show(message: Warning | str, *details: Any, **options: Any) -> None:
        if unreadable := _UNREADABLE.match(str(message)):
            _drop(folder.glob(f"{unreadable[1]}-*-cache"))
        else:
            show(message, *details, **options)

    warnings.showwarning = drop_or_show  # type: ignore[assignment]


def prepare_jax() -> None:
    """Keeps compiled programs between commands, a CPU beside the accelerator, and a GPU shareable.

    It does so through JAX's environment variables, where you have not set them, and does nothing
    in a program that has imported JAX already.
    """
    if "jax" in sys.modules:
        return
    # Reported errors and certificates need the CPU. The first platform stays the default.
    platforms = os.environ.get("JAX_PLATFORMS")
    if platforms and "cpu" not in platforms.split(","):
        os.environ["JAX_PLATFORMS"] = f"{platforms},cpu"
    # Otherwise each process takes three quarters of a GPU's memory, so a second one cannot start.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = _compilation_cache()
        if folder is None:
            return
        _keep_sound(folder)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_CACHE_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
