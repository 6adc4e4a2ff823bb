"""The one rule for whose file a file is.

1. A command never replaces a file that it reads.
2. It replaces a result, such as a model or a table, only if it is told to overwrite.
3. It replaces a working file, such as a checkpoint, unasked only if the file's own first bytes
   show that reed_jax wrote it. A file's name and its neighbours prove nothing.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from reed_jax.errors import InputError

PathLike = str | os.PathLike[str]
_SIGNED_BYTES = 2**16


def as_path(path: PathLike) -> Path:
    if not os.fspath(path):
        raise InputError("A path is empty. Name a file or a folder.")
    return Path(os.path.expanduser(path))


def paths_among(*sources: object) -> list[Path]:
    """Those of a command's arguments that are paths, and not data in memory."""
    return [as_path(source) for source in sources if isinstance(source, str | os.PathLike)]


def check_not_input(path: Path, inputs: Iterable[Path]) -> None:
    """Compares the files themselves, so that a link or another spelling changes nothing."""
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is also an input, and is never replaced. Change --out.")


def check_result(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    nearest = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that you can write to. Change --out.")
    if path.is_dir():
        raise InputError(f"{path} is a folder, where a file must go. Change --out.")
    check_not_input(path, inputs)
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} already exists. Change --out, or give --overwrite.")


def is_ours(path: Path, signature: bytes) -> bool:
    """Whether the start of the file matches the regular expression `signature`."""
    try:
        with path.open("rb") as file:
            return re.match(signature, file.read(_SIGNED_BYTES), re.DOTALL) is not None
    except OSError:
        return False


def check_ours(path: Path, signature: bytes) -> None:
    """Refuses to go on if someone else's file is where a working file must go."""
    if os.path.lexists(path) and not is_ours(path, signature):
        raise InputError(
            f"{path} was not written by reed_jax, and would be replaced. Move it, or choose "
            "another --out."
        )
