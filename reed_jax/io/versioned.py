"""The JSON files that reed_jax stores, each of which states its kind and its format's version."""

import json
from pathlib import Path
from typing import Any

from reed_jax.errors import InputError
from reed_jax.version import __version__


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
    except (ValueError, KeyError, TypeError, RecursionError):
        ours = False
    if not ours:
        raise InputError(f"{path} is damaged, or is not from a {kind}. Restore it from a copy.")
    if version > newest:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {newest}. "
            "Upgrade reed_jax."
        )
    return content
