"""Writes files and folders so that they appear whole, and replace nothing unasked."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from reed_jax.errors import InputError
from reed_jax.version import __version__

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    if not os.fspath(path):
        raise InputError("A path is empty. Name a file or a folder.")
    return Path(os.path.expanduser(path))


def json_bytes(content: Any) -> bytes:
    return (json.dumps(content, indent=1, ensure_ascii=False) + "\n").encode()


def header(kind: str, version: int) -> dict[str, Any]:
    """The entries with which each of our JSON formats starts."""
    return {"format": f"reed_jax {kind}", "format_version": version, "written_by": __version__}


def read_versioned(path: Path, kind: str, newest: int) -> dict[str, Any]:
    """Reads JSON that starts with `header(kind, version)`, for a version up to `newest`."""
    try:
        content = json.loads(path.read_bytes())
        ours, version = content["format"] == f"reed_jax {kind}", int(content["format_version"])
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError):
        ours = False
    if not ours:
        raise InputError(f"{path} is damaged, or is not from a {kind}. Restore it from a copy.")
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {newest}. "
            "Upgrade reed_jax."
        )
    return content


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def replace_file(path: Path, content: bytes) -> None:
    """The draft has a fixed name, so a write that was killed leaves nothing after the next one."""
    draft = path.with_name(f".{path.name}.partial")
    draft.write_bytes(content)
    _sync(draft)
    draft.replace(path)


def check_folder(folder: PathLike, names: Sequence[str], *, overwrite: bool) -> Path:
    """Raises what `staged_folder` would, so that a caller can ask before long work."""
    target = as_path(folder)
    for path in (target / name for name in names):
        nearest = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"{nearest} is not a folder that you can write to. Change --out.")
        if path.is_dir():
            raise InputError(f"{path} is a folder, where a file must go. Change --out.")
        if os.path.lexists(path) and not overwrite:
            raise InputError(f"{path} already exists. Change --out, or give --overwrite.")
    return target


@contextlib.contextmanager
def staged_folder(folder: PathLike, names: Sequence[str], *, overwrite: bool) -> Iterator[Path]:
    """Yields an empty folder in which to write some of `names`, then publishes it as `folder`.

    A new folder appears in one rename. In an existing one, only `names` are replaced or removed.
    The last of them marks the set as whole: it leaves first and arrives last.
    """
    target = check_folder(folder, names, overwrite=overwrite)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        beside = target if target.exists() else target.parent
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=beside) as scratch:
            (draft := Path(scratch, "new")).mkdir()
            yield draft
            for name in names:
                if (draft / name).exists():
                    _sync(draft / name)
            if check_folder(target, names, overwrite=overwrite).exists():
                _exchange(draft, target, Path(scratch, "old"), names)
            else:
                draft.rename(target)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error


def _exchange(draft: Path, target: Path, old: Path, names: Sequence[str]) -> None:
    """Moves the old files out and the new ones in, and undoes that if it cannot finish."""
    moves = [(target / name, old / name) for name in reversed(names)]
    moves += [(draft / name, target / name) for name in names]
    with contextlib.ExitStack() as undo:
        for source, destination in moves:
            if os.path.lexists(source):
                destination.parent.mkdir(parents=True, exist_ok=True)
                source.rename(destination)
                undo.callback(destination.rename, source)
        undo.pop_all()
