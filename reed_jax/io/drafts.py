"""The hidden folders in which files are written, and what becomes of one whose writer died.

.writing-HOST-PID-RANDOM/
    new/       the files being written
    old/       the files that they replace, once those have left their places
    arriving   exists from the moment that all the old files have left
"""

import contextlib
import logging
import os
import platform
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

import psutil

_LOG = logging.getLogger("reed_jax")
NEW, OLD, ARRIVING = "new", "old", "arriving"
_HOST = f"{zlib.crc32(platform.node().encode()):08x}"
_OWNED = re.compile(r"\.writing-(?P<host>[0-9a-f]{8})-(?P<pid>[0-9]{1,9})-[0-9a-f]{8}")
_FROM_RELEASE_0_1 = re.compile(r"\.writing-[a-z0-9_]{8}")
_LONGEST_WRITE = 24 * 3600  # seconds, after which even another machine's draft is abandoned
_open_here: set[str] = set()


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
