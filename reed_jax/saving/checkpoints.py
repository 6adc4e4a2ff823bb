"""The state of an unfinished run, kept in the folder where its model will be."""

import contextlib
import hashlib
import json
import logging
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import filelock
import numpy as np
import safetensors
import safetensors.numpy

from reed_jax.errors import InputError
from reed_jax.io.atomic import write_file
from reed_jax.options.declare import flag
from reed_jax.training.run import Run
from reed_jax.version import __version__

_LOG = logging.getLogger("reed_jax")
CHECKPOINT = "checkpoint.safetensors"
MIN_SECONDS = 2.0  # between checkpoints
_WORK_PER_WRITE = 30  # so that writing takes about 3% of the time at most


def _digest(arrays: Mapping[str, np.ndarray], identity: str) -> str:
    digest = hashlib.sha256(identity.encode())
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keeps a second `fit` out of the folder. The system frees the lock if its holder dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another fit is writing to {folder}. Wait, or change --out.") from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            (folder / ".lock").unlink()
        lock.release()


class Checkpoints:
    """Saves `run` from time to time, with the data and options that it belongs to."""

    def __init__(self, folder: Path, run: Run, fingerprint: str) -> None:
        self._path = folder / CHECKPOINT
        self._run = run
        self._due = 0.0
        options = {flag(name): value for name, value in run.config.as_dict().items()}
        self._identity = {"release": __version__, "data": fingerprint, **options}

    def _read(self) -> tuple[dict, dict[str, np.ndarray]] | None:
        if not self._path.exists():
            return None
        with (
            contextlib.suppress(safetensors.SafetensorError, KeyError),
            safetensors.safe_open(self._path, "np") as file,
        ):
            notes, names = file.metadata() or {}, file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
            if _digest(arrays, notes["identity"]) == notes["sha256"]:
                return json.loads(notes["identity"]), arrays
        _LOG.warning("%s is damaged, so training starts from the beginning.", self._path)
        return None

    def _changes(self, stored: dict) -> list[str]:
        changed = [name for name, value in self._identity.items() if stored.get(name) != value]
        if "data" in changed:  # defaults follow the data, so other changes may only be its echo
            return ["the data or its split has changed"]
        return [f"{name} was {stored.get(name)} and is {self._identity[name]}" for name in changed]

    def resume(self, *, overwrite: bool) -> bool:
        """Restores the run if the checkpoint is its own. Another run's yields to `overwrite`."""
        if (found := self._read()) is None:
            return False
        if changes := "; ".join(self._changes(found[0])):
            if not overwrite:
                raise InputError(
                    f"{self._path.parent} holds an unfinished run, but {changes}. Repeat the "
                    "earlier command to resume it, or give --overwrite to start again."
                )
            _LOG.warning("Starting again, because %s.", changes)
            return False
        self._run.restore(found[1])
        _LOG.info("Resuming from step %d of %d.", self._run.step, self._run.steps)
        return True

    def save_if_due(self) -> None:
        if (start := time.monotonic()) < self._due:
            return
        arrays = {name: np.array(x, order="C") for name, x in self._run.snapshot().items()}
        identity = json.dumps(self._identity)
        notes = {"identity": identity, "sha256": _digest(arrays, identity)}
        write_file(self._path, safetensors.numpy.save(arrays, notes))
        self._due = start + max(MIN_SECONDS, _WORK_PER_WRITE * (time.monotonic() - start))

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
