"""The one writer: files appear whole and together, or not at all."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from reed_jax.errors import InputError
from reed_jax.io.drafts import ARRIVING, NEW, OLD, clear_abandoned, draft_in
from reed_jax.io.ownership import PathLike, as_path, check_result


def check_folder(
    folder: PathLike, names: Sequence[str], *, overwrite: bool, inputs: Sequence[Path] = ()
) -> Path:
    """Raises what `staged_folder` would, so that a caller can ask before long work."""
    target = as_path(folder)
    clear_abandoned(target if target.exists() else target.parent, names)
    for name in names:
        check_result(target / name, overwrite=overwrite, inputs=inputs)
    return target


@contextlib.contextmanager
def staged_folder(
    folder: PathLike, names: Sequence[str], *, overwrite: bool, inputs: Sequence[Path] = ()
) -> Iterator[Path]:
    """Yields an empty folder in which to write some of `names`, then publishes it as `folder`.

    A new folder appears in one rename. In an existing one, only `names` are replaced or removed.
    The last of them marks the set as whole: it leaves first and arrives last.
    """
    target = check_folder(folder, names, overwrite=overwrite, inputs=inputs)
    is_new = len(names) > 1 and not target.exists()
    try:
        with draft_in(target.parent if is_new else target) as draft:
            yield draft / NEW
            for name in names:
                _sync(draft / NEW / name)
            for name in names:  # one may have appeared in the meantime
                check_result(target / name, overwrite=overwrite)
            if is_new:
                (draft / NEW).rename(target)
            elif len(names) == 1:
                _publish(draft / NEW / names[0], target / names[0], overwrite)
            else:
                _exchange(draft, target, names)
    except OSError as error:
        place = target / names[0] if len(names) == 1 else target
        raise InputError(f"Cannot write {place}: {error.strerror or error}.") from error


def write_file(path: Path, content: bytes) -> None:
    """Writes or replaces one file. The caller has made sure that it may."""
    with staged_folder(path.parent, [path.name], overwrite=True) as draft:
        (draft / path.name).write_bytes(content)


def _sync(path: Path) -> None:
    if path.exists():
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def _publish(written: Path, target: Path, overwrite: bool) -> None:
    """A link, unlike a rename, fails if a file has just appeared there."""
    try:
        os.link(written, target)
    except OSError:  # it exists, or the file system has no links
        check_result(target, overwrite=overwrite)
        os.replace(written, target)


def _exchange(draft: Path, target: Path, names: Sequence[str]) -> None:
    """Moves the old files out and the new ones in, and undoes that if it cannot finish."""
    with contextlib.ExitStack() as undo:

        def move(source: Path, destination: Path) -> None:
            if os.path.lexists(source):
                destination.parent.mkdir(parents=True, exist_ok=True)
                source.rename(destination)
                undo.callback(destination.rename, source)

        for name in reversed(names):
            move(target / name, draft / OLD / name)
        (draft / ARRIVING).touch()
        undo.callback((draft / ARRIVING).unlink)
        for name in names:
            move(draft / NEW / name, target / name)
        undo.pop_all()
