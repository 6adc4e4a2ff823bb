"""`reed fit`: from files to a saved model, resuming if it was interrupted."""

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, Unpack

import jax

from reed_jax.curate.fitted import Fitted, load_model
from reed_jax.curate.verbs.material import Material
from reed_jax.data.datasets import load_dataset
from reed_jax.data.sources import input_files, read_source
from reed_jax.errors import DivergedError, InputError
from reed_jax.io.atomic import check_folder
from reed_jax.io.ownership import PathLike
from reed_jax.options.config import Config
from reed_jax.options.data import ReadOptions, SplitOptions
from reed_jax.options.judge import FitJudgeOptions
from reed_jax.options.keywords import FitKeywords
from reed_jax.options.verbs import share_out
from reed_jax.saving.checkpoints import (
    CHECKPOINT,
    Checkpoints,
    check_checkpoint,
    exclusive,
    is_unfinished,
    older_config,
)
from reed_jax.saving.exports import check_export_is_no_input
from reed_jax.saving.models import MODEL_FILES, predates_judges, save_model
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
    names: Any = None,
    **options: Unpack[FitKeywords],
) -> Fitted:
    """Trains a model and its judge on anything that `load_dataset` reads, and saves them in `out`.

    `options` are fields of `Config`, `SplitOptions` and `ReadOptions`; `practical_config` fills in
    the rest. With `out`, the same call resumes an interrupted run, or returns a finished one.
    `evidence=False` judges by ReED alone, and `use` names columns of `data` to learn from.
    `text_model` embeds the entities' ids, or their texts in the table `names`.
    `entity_features` is a table of names and numbers, as in `load_dataset`.
    `shard` spreads the model over this machine's devices.
    `progress` is told the steps taken and the most there are.
    """
    kinds = (Config, FitJudgeOptions, SplitOptions, ReadOptions)
    chosen, judging, splitting, reading = share_out(options, *kinds)
    folder = None
    if out is not None:
        inputs = input_files(data, entity_features, names)
        folder = check_folder(out, [CHECKPOINT, *MODEL_FILES], overwrite=True, inputs=inputs)
        check_export_is_no_input(folder, inputs)
    asked = FitJudgeOptions(**judging)
    if asked.use is not None:
        data = read_source(data, ReadOptions(**reading))
    dataset = load_dataset(data, entity_features=entity_features, **splitting, **reading)
    material = Material.of(dataset, asked, data, names)
    devices = jax.local_devices() if shard else None
    if devices and len(devices) > 1:
        chosen.setdefault("updates", "all")  # a sharded step updates every row
    config = practical_config(dataset, **chosen)
    if folder is None:
        return material.fitted(train(dataset, config, devices=devices, progress=progress))
    if not overwrite:
        if not is_unfinished(folder) and (done := _finished(folder, material, config, chosen)):
            _LOG.info("%s already holds the model for this data and these options.", folder)
            return done
        # The release that began a run may have had other defaults.
        older = older_config(folder, dataset.fingerprint)
        config = older if older and _agrees(older, chosen) else config
    return _train_in(folder, material, start_run(dataset, config, devices), overwrite, progress)


def _agrees(config: Config, chosen: dict[str, Any]) -> bool:
    return all(value in (getattr(config, name), "auto", None) for name, value in chosen.items())


def _finished(
    folder: Path, material: Material, config: Config, chosen: dict[str, Any]
) -> Fitted | None:
    """The model in `folder`, if this call made it: now, or in a release that had no judge."""
    with contextlib.suppress(InputError):
        saved = load_model(folder)
        if saved.dataset.fingerprint != material.dataset.fingerprint:
            return None
        if predates_judges(folder) and material.options == FitJudgeOptions():
            if not _agrees(saved.model.config, chosen):
                return None
            _LOG.warning("%s judges by ReED alone. To add the evidence, give --overwrite.", folder)
            return saved
        if saved.model.config == config and material.made(saved):
            return saved
    return None


def _train_in(
    folder: Path, material: Material, run: Run, overwrite: bool, progress: Progress | None
) -> Fitted:
    check_checkpoint(folder, overwrite=overwrite)
    checkpoints = Checkpoints(folder, run, material.dataset.fingerprint, overwrite=overwrite)

    def on_progress(run: Run) -> None:
        checkpoints.save_if_due()
        if progress:
            progress(run.step, run.steps)

    with exclusive(folder):
        checkpoints.resume()
        # A run may have stopped between saving its model and removing its checkpoint.
        overwrite = checkpoints.overwrite or bool(
            _finished(folder, material, run.config, run.config.as_dict())
        )
        check_folder(folder, MODEL_FILES, overwrite=overwrite)
        try:
            fitted = material.fitted(run.finish(on_progress))
        except DivergedError:
            checkpoints.remove()  # it would only diverge again
            raise
        save_model(fitted, folder, overwrite=overwrite)
        checkpoints.remove()
    return fitted
