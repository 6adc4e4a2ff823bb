"""The one writer: files appear whole and together, or not at all. And locks between processes.

Files are written in a hidden folder, a draft, which the next writer settles if its own one died.

.writing-HOST-PID-RANDOM/
    new/       the files being written
    old/       the files that they replace, once those have left their places
    arriving   exists from the moment that all the old files have left
"""

import contextlib
import errno
import functools
import logging
import os
import platform
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import filelock
import psutil

from reed_jax.errors import InputError
from reed_jax.io.ownership import PathLike, as_path, check_result

_LOG = logging.getLogger("reed_jax")
NEW, OLD, ARRIVING = "new", "old", "arriving"
_HOST = f"{zlib.crc32(platform.node().encode()):08x}"
_OWNED = re.compile(r"\.writing-(?P<host>[0-9a-f]{8})-(?P<pid>[0-9]{1,9})-[0-9a-f]{8}")
_FROM_RELEASE_0_1 = re.compile(r"\.writing-[a-z0-9_]{8}")
_LONGEST_WRITE = 24 * 3600  # seconds, after which even another machine's draft is abandoned
_open_here: set[str] = set()
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL)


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


@contextlib.contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    draft = folder / f".writing-{_HOST}-{os.getpid()}-{secrets.token_hex(4)}"
    _open_here.add(draft.name)
    try:
        (draft / NEW).mkdir(parents=True)
        yield draft
    finally:
        _settle(draft)
        _open_here.discard(draft.name)


def clear_abandoned(folder: Path, names: Collection[str]) -> None:
    """Settles the drafts in `folder` whose writers are gone. `names` are about to be written."""
    for draft in folder.glob(".writing-*"):
        with contextlib.suppress(OSError):  # another process may be clearing it too
            if _is_abandoned(draft, names):
                _settle(draft)


def _is_abandoned(draft: Path, names: Collection[str]) -> bool:
    if _FROM_RELEASE_0_1.fullmatch(draft.name):
        return {path.name for path in draft.iterdir()} <= {NEW, OLD, *names}
    owner = _OWNED.fullmatch(draft.name)
    if owner is None or draft.name in _open_here:
        return False
    pid = int(owner["pid"])
    if owner["host"] == _HOST and (pid == os.getpid() or not psutil.pid_exists(pid)):
        return True
    return time.time() - draft.stat().st_mtime > _LONGEST_WRITE


def _files(folder: Path) -> list[Path]:
    return [path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir()]


def _settle(draft: Path) -> None:
    """Completes or undoes an exchange that was cut short, and removes the draft."""
    source = draft / (NEW if (draft / ARRIVING).exists() else OLD)
    stranded = _files(source) if _files(draft / NEW) else []
    if any(os.path.lexists(draft.parent / name) for name in stranded):
        _LOG.warning("%s holds files of an interrupted save. Delete it if you need none.", draft)
        return
    for name in stranded:
        (draft.parent / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).rename(draft.parent / name)
    shutil.rmtree(draft, ignore_errors=True)


@contextlib.contextmanager
def file_lock(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Yields whether to go on, which is false if another process holds the lock.

    Only the system's own locks are used, because it frees them when their holder dies. A lock that
    is a mere file would outlive it. Without them the work goes on, since each write is atomic.
    """
    lock = filelock.FileLock(path, fallback_to_soft=False)
    may_go_on = True
    try:
        if isinstance(lock, filelock.SoftFileLock):
            raise OSError(errno.ENOSYS, "this system has no locks")
        lock.acquire(blocking=wait)
    except filelock.Timeout:
        may_go_on = False
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        _warn_once(path.parent)
    try:
        yield may_go_on
    finally:
        lock.release()


@functools.cache
def _warn_once(folder: Path) -> None:
    _LOG.warning(
        "%s is on a file system without locks. Run only one command at a time there.", folder
    )
