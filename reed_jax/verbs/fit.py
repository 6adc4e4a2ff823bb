"""`reed fit`: from files to a saved model, resuming if it was interrupted."""

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from reed_jax.data.datasets import load_dataset
from reed_jax.errors import DivergedError, InputError
from reed_jax.io.atomic import check_folder
from reed_jax.io.ownership import PathLike
from reed_jax.options.config import Config
from reed_jax.options.data import ReadOptions, SplitOptions
from reed_jax.options.verbs import share_out
from reed_jax.records import Dataset
from reed_jax.saving.checkpoints import CHECKPOINT, Checkpoints, exclusive
from reed_jax.saving.models import MODEL_FILES, Fitted, load_model, save_model
from reed_jax.training.defaults import practical_config
from reed_jax.training.run import Run
from reed_jax.training.train import start_run, train

_LOG = logging.getLogger("reed_jax")
Progress = Callable[[int, int], None]


def fit(
    data: Any,
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    shard: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Fitted:
    """Trains a model on anything that `load_dataset` reads, and saves it in the folder `out`.

    `options` are fields of `Config`, `SplitOptions` and `ReadOptions`; `practical_config` fills in
    the rest. With `out`, the same call resumes an interrupted run, or returns a finished one.
    `shard` spreads the model over this machine's devices.
    `progress` is told the steps taken and the most there are.
    """
    chosen, splitting, reading = share_out(options, Config, SplitOptions, ReadOptions)
    folder = None if out is None else check_folder(out, MODEL_FILES, overwrite=True)
    dataset = load_dataset(data, **splitting, **reading)
    config = practical_config(dataset, **chosen)
    devices = jax.local_devices() if shard else None
    if folder is None:
        return Fitted.of(train(dataset, config, devices=devices, progress=progress), dataset)
    if not overwrite and (finished := _finished(folder, dataset, config)):
        _LOG.info("%s already holds the model for this data and these options.", folder)
        return finished
    return _train_in(folder, dataset, start_run(dataset, config, devices), overwrite, progress)


def _finished(folder: Path, dataset: Dataset, config: Config) -> Fitted | None:
    if (folder / CHECKPOINT).exists():
        return None
    with contextlib.suppress(InputError):
        saved = load_model(folder)
        if saved.model.config == config and saved.dataset.fingerprint == dataset.fingerprint:
            return saved
    return None


def _train_in(
    folder: Path, dataset: Dataset, run: Run, overwrite: bool, progress: Progress | None
) -> Fitted:
    checkpoints = Checkpoints(folder, run, dataset.fingerprint)

    def on_progress(run: Run) -> None:
        checkpoints.save_if_due()
        if progress:
            progress(run.step, run.steps)

    with exclusive(folder):
        # A run that left a checkpoint had leave to write here, and may have begun to.
        overwrite = checkpoints.resume(overwrite=overwrite) or overwrite
        check_folder(folder, MODEL_FILES, overwrite=overwrite)
        try:
            fitted = Fitted.of(run.finish(on_progress), dataset)
        except DivergedError:
            checkpoints.remove()  # it would only diverge again
            raise
        save_model(fitted, folder, overwrite=overwrite)
        checkpoints.remove()
    return fitted
