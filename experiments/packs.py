"""Many runs in one compressed file: gzipped JSON Lines, with a line for each run."""

import functools
import gzip
import json
import pathlib
import zlib
from collections.abc import Mapping
from typing import Any

from reed_jax import InputError
from reed_jax.io import write_file

Pack = Mapping[str, dict[str, Any]]  # each run's record, by its key


@functools.lru_cache(maxsize=4)
def _parsed(path: pathlib.Path, _version: tuple[int, ...]) -> Pack:
    try:
        lines = gzip.decompress(path.read_bytes()).splitlines()
        records = [json.loads(line) for line in lines if line.strip()]
        if all(int(record["format_version"]) and record["row"]["status"] for record in records):
            return {record["row"]["key"]: record for record in records}
    except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError, RecursionError):
        pass
    raise InputError(
        f"{path} is damaged, or is not a sweep's packed runs. Restore it from a copy, or move it "
        "away to train its runs again."
    )


def read_pack(path: pathlib.Path) -> Pack:
    """The runs in the file; none if there is no file. It is parsed again only if it changes."""
    if not path.is_file():
        return {}
    status = path.stat()
    return _parsed(path, (status.st_ino, status.st_mtime_ns, status.st_size))


def write_pack(path: pathlib.Path, records: Pack) -> None:
    """The same runs always give the same bytes."""
    lines = (json.dumps(records[key], separators=(",", ":")) + "\n" for key in sorted(records))
    write_file(path, gzip.compress("".join(lines).encode(), mtime=0))
