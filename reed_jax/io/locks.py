"""Keeps processes apart, where the file system can."""

import contextlib
import errno
import functools
import logging
from collections.abc import Iterator
from pathlib import Path

import filelock

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL)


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
    logging.getLogger("reed_jax").warning(
        "%s is on a file system without locks. Run only one command at a time there.", folder
    )
