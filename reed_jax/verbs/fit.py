"""`reed fit`: from files to a saved model, resuming if it was interrupted."""

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, Unpack

import jax

from reed_jax.data.datasets import load_dataset
from reed_jax.data.sources import input_files
from reed_jax.errors import DivergedError, InputError
from reed_jax.io.atomic import check_folder
from reed_jax.io.ownership import PathLike
from reed_jax.options.config import Config
from reed_jax.options.data import ReadOptions, SplitOptions
from reed_jax.options.keywords import FitKeywords
from reed_jax.options.verbs import share_out
from reed_jax.records import Dataset
from reed_jax.saving.checkpoints import (
    CHECKPOINT,
    Checkpoints,
    check_checkpoint,
    exclusive,
    is_unfinished,
)
from reed_jax.saving.exports import check_export_is_no_input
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
    entity_features: Any = None,
    **options: Unpack[FitKeywords],
) -> Fitted:
    """Trains a model on anything that `load_dataset` reads, and saves it in the folder `out`.

    `options` are fields of `Config`, `SplitOptions` and `ReadOptions`; `practical_config` fills in
    the rest. With `out`, the same call resumes an interrupted run, or returns a finished one.
    `entity_features` is a table of names and numbers, as in `load_dataset`.
    `shard` spreads the model over this machine's devices.
    `progress` is told the steps taken and the most there are.
    """
    chosen, splitting, reading = share_out(options, Config, SplitOptions, ReadOptions)
    folder = None
    if out is not None:
        inputs = input_files(data, entity_features)
        folder = check_folder(out, [CHECKPOINT, *MODEL_FILES], overwrite=True, inputs=inputs)
        check_export_is_no_input(folder, inputs)
    dataset = load_dataset(data, entity_features=entity_features, **splitting, **reading)
    devices = jax.local_devices() if shard else None
    if devices and len(devices) > 1:
        chosen.setdefault("updates", "all")  # a sharded step updates every row
    config = practical_config(dataset, **chosen)
    if folder is None:
        return Fitted.of(train(dataset, config, devices=devices, progress=progress), dataset)
    if (
        not overwrite
        and not is_unfinished(folder)
        and (finished := _finished(folder, dataset, config))
    ):
        _LOG.info("%s already holds the model for this data and these options.", folder)
        return finished
    return _train_in(folder, dataset, start_run(dataset, config, devices), overwrite, progress)


def _finished(folder: Path, dataset: Dataset, config: Config) -> Fitted | None:
    with contextlib.suppress(InputError):
        saved = load_model(folder)
        if saved.model.config == config and saved.dataset.fingerprint == dataset.fingerprint:
            return saved
    return None


def _train_in(
    folder: Path, dataset: Dataset, run: Run, overwrite: bool, progress: Progress | None
) -> Fitted:
    check_checkpoint(folder, overwrite=overwrite)
    checkpoints = Checkpoints(folder, run, dataset.fingerprint, overwrite=overwrite)

    def on_progress(run: Run) -> None:
        checkpoints.save_if_due()
        if progress:
            progress(run.step, run.steps)

    with exclusive(folder):
        checkpoints.resume()
        # A run may have stopped between saving its model and removing its checkpoint.
        overwrite = checkpoints.overwrite or _finished(folder, dataset, run.config) is not None
        check_folder(folder, MODEL_FILES, overwrite=overwrite)
        try:
            fitted = Fitted.of(run.finish(on_progress), dataset)
        except DivergedError:
            checkpoints.remove()  # it would only diverge again
            raise
        save_model(fitted, folder, overwrite=overwrite)
        checkpoints.remove()
    return fitted
