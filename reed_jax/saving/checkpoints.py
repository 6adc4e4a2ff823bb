"""The state of an unfinished run, kept in the folder where its model will be."""

import contextlib
import hashlib
import json
import logging
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from reed_jax.errors import InputError
from reed_jax.io.atomic import file_lock, staged_folder
from reed_jax.io.ownership import is_ours
from reed_jax.options.config import Config
from reed_jax.options.declare import flag
from reed_jax.training.run import Run
from reed_jax.version import __version__

_LOG = logging.getLogger("reed_jax")
CHECKPOINT = "checkpoint.safetensors"
_LOCK = ".reed-lock"
# The start of one of our checkpoints, even if it is cut short. Its notes come in any order.
_SIGNATURE = (
    rb'.{8}\{"__metadata__":\{("overwrite":"\w+",|"sha256":"[0-9a-f]{64}",)*'
    rb'("identity":"\{\\"release|[^,]{0,76}\Z)'
)
MIN_SECONDS = 2.0  # between checkpoints
_WORK_PER_WRITE = 30  # so that writing takes about 3% of the time at most


def _digest(arrays: Mapping[str, np.ndarray], identity: str) -> str:
    digest = hashlib.sha256(identity.encode())
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(arrays[name].reshape(-1).view(np.uint8).data)  # without a copy
    return digest.hexdigest()


def is_unfinished(folder: Path) -> bool:
    """Whether the folder holds a checkpoint of ours. Other programs use the same file name."""
    return is_ours(folder / CHECKPOINT, _SIGNATURE)


def check_checkpoint(folder: Path, *, overwrite: bool) -> None:
    if os.path.lexists(folder / CHECKPOINT) and not is_unfinished(folder) and not overwrite:
        raise InputError(
            f"{folder / CHECKPOINT} was not written by reed_jax, and training would replace it. "
            "Move it, or change --out."
        )


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keeps a second `fit` out of the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    with file_lock(folder / _LOCK, wait=False) as is_free:
        if not is_free:
            raise InputError(f"Another fit is writing to {folder}. Wait, or change --out.")
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                (folder / _LOCK).unlink()


def _read(path: Path) -> tuple[dict, dict[str, np.ndarray]] | None:
    """The notes and the arrays, or None if they are damaged."""
    with (
        contextlib.suppress(safetensors.SafetensorError, KeyError),
        safetensors.safe_open(path, "np") as file,
    ):
        notes, names = file.metadata() or {}, file.keys()
        arrays = {name: file.get_tensor(name) for name in names}
        if _digest(arrays, notes["identity"]) == notes["sha256"]:
            return notes, arrays
    return None


def older_config(folder: Path, fingerprint: str) -> Config | None:
    """The options of a run on this data that another release left unfinished in `folder`."""
    if not is_unfinished(folder) or (found := _read(folder / CHECKPOINT)) is None:
        return None
    stored = json.loads(found[0]["identity"])
    options = {name: stored[flag(name)] for name in Config().as_dict() if flag(name) in stored}
    is_older = stored["release"] != __version__ and stored["data"] == fingerprint
    return Config().replace(**options) if is_older else None


class Checkpoints:
    """Saves `run` from time to time, with the data and options that it belongs to."""

    def __init__(self, folder: Path, run: Run, fingerprint: str, *, overwrite: bool) -> None:
        self._path = folder / CHECKPOINT
        self._run = run
        self._due = 0.0
        # Whether the run may replace a model. That holds until it finishes, however often it stops.
        self.overwrite = overwrite
        options = {flag(name): value for name, value in run.config.as_dict().items()}
        self._identity = {"release": __version__, "data": fingerprint, **options}

    def _changes(self, stored: dict) -> list[str]:
        stored = stored | {"release": __version__}  # any release's state can be trained on
        # An option that is newer than the checkpoint had its default.
        stored = {flag(name): value for name, value in Config().as_dict().items()} | stored
        changed = [name for name, value in self._identity.items() if stored.get(name) != value]
        if "data" in changed:  # defaults follow the data, so other changes may only be its echo
            return ["the data or its split has changed"]
        return [f"{name} was {stored.get(name)} and is {self._identity[name]}" for name in changed]

    def resume(self) -> None:
        """Restores the run if the checkpoint is its own. Another run's yields to `overwrite`."""
        if not is_unfinished(self._path.parent):
            return
        if (found := _read(self._path)) is None:
            _LOG.warning("%s is damaged, so training starts from the beginning.", self._path)
            return
        notes, arrays = found
        if changes := "; ".join(self._changes(json.loads(notes["identity"]))):
            if not self.overwrite:
                raise InputError(
                    f"{self._path.parent} holds an unfinished run, but {changes}. Repeat the "
                    "earlier command to resume it, or give --overwrite to start again."
                )
            _LOG.warning("Starting again, because %s.", changes)
            return
        self._run.restore(arrays)
        self.overwrite |= notes.get("overwrite") != "False"  # release 0.1.0 did not note it
        _LOG.info("Resuming from step %d of %d.", self._run.step, self._run.steps)

    def save_if_due(self) -> None:
        if (start := time.monotonic()) < self._due:
            return
        arrays = {name: np.asarray(x, order="C") for name, x in self._run.snapshot().items()}
        identity = json.dumps(self._identity)
        notes = {"identity": identity, "sha256": _digest(arrays, identity)}
        notes["overwrite"] = str(self.overwrite)
        with staged_folder(self._path.parent, [CHECKPOINT], overwrite=True) as draft:
            try:
                safetensors.numpy.save_file(arrays, draft / CHECKPOINT, notes)
            except safetensors.SafetensorError as error:  # such as a full disk
                raise OSError(str(error)) from error
        self._due = start + max(MIN_SECONDS, _WORK_PER_WRITE * (time.monotonic() - start))

    def remove(self) -> None:
        if is_unfinished(self._path.parent):
            self._path.unlink()
