"""`reed fit`: from files to a saved model, resuming if it was interrupted."""

import contextlib
import dataclasses
import hashlib
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import jax
import numpy as np
import pandas as pd

from reed_jax.curate.fitted import Fitted, load_model
from reed_jax.curate.judging.features import Candidates
from reed_jax.curate.judging.learning import fit_judge
from reed_jax.curate.judging.names import EntityVectors, embed_names
from reed_jax.curate.judging.user_columns import used_columns
from reed_jax.data.datasets import load_dataset
from reed_jax.data.negatives import with_own_negatives
from reed_jax.data.sources import input_files, read_source, source_name
from reed_jax.errors import DivergedError, InputError
from reed_jax.evaluation.validation import validation_metric
from reed_jax.io.atomic import check_folder
from reed_jax.io.entity_tables import read_names
from reed_jax.io.ownership import PathLike
from reed_jax.io.triple_table import UNLABELLED, TripleTable
from reed_jax.models.model import Model
from reed_jax.options.config import Config
from reed_jax.options.data import ReadOptions, SplitOptions
from reed_jax.options.judge import FitJudgeOptions
from reed_jax.options.keywords import FitKeywords
from reed_jax.options.verbs import share_out
from reed_jax.records import SPLITS, Dataset, Labelled, rows_in
from reed_jax.saving.checkpoints import (
    CHECKPOINT,
    Checkpoints,
    check_checkpoint,
    exclusive,
    is_unfinished,
    older_config,
)
from reed_jax.saving.exports import check_export_is_no_input
from reed_jax.saving.models import MODEL_FILES, is_of_older_format, save_model
from reed_jax.training.certifying import train_without_validation
from reed_jax.training.defaults import practical_config
from reed_jax.training.run import Run
from reed_jax.training.train import start_run, train

_LOG = logging.getLogger("reed_jax")
Progress = Callable[[int, int], None]
_FEW = 300  # validation triples
_LIKE_SHARES = 0.1  # the gap in their shares of true triples, within which two splits are alike


def _teaching_rows(dataset: Dataset) -> np.ndarray:
    """The rows of `dataset.full` whose labels the judge learns from.

    They are the validation triples, and the training triples too if those are of the same kind.
    Facts with generated negatives are not, and are added only if the others are few.
    """
    train, valid = dataset.train, dataset.valid
    has_real_labels = not dataset.generated[: train.size].any() and not train.labels.all()
    is_alike = valid.size < _FEW or abs(train.labels.mean() - valid.labels.mean()) < _LIKE_SHARES
    is_needed = valid.size < _FEW and dataset.split != "given"
    if valid.size and not valid.labels.any():  # they alone would teach that nothing is true
        return np.arange(train.size if has_real_labels or is_needed else 0)
    start = 0 if (has_real_labels and is_alike) or is_needed else train.size
    return np.arange(start, train.size + valid.size)


def _columns(dataset: Dataset, table: TripleTable, use: str) -> pd.DataFrame:
    """The cells of each row of `dataset.full`, from its first labelled row in `table`."""
    table = table.take(np.argsort(table.labels == UNLABELLED, kind="stable"))
    columns, read = used_columns(table, use), ~dataset.generated
    assert columns is not None
    teaching = _teaching_rows(dataset)
    if not len(teaching) or not read[teaching].all() or not read[dataset.train.size :].all():
        raise InputError(
            "--use learns from true and false rows of your own, since a generated false triple "
            "has no columns. Give the data, or its validation and test splits, both labels."
        )
    _LOG.info("The judge will learn from the columns %s.", ", ".join(columns))
    rows = np.zeros(len(read), int)
    rows[read] = rows_in(dataset.full.triples[read], table.ids(dataset.vocabulary))
    return columns.iloc[rows].reset_index(drop=True)


class _JudgeInputs(NamedTuple):
    """What the judge is given beside the data set. It is all read and checked before training."""

    options: FitJudgeOptions
    columns: pd.DataFrame | None  # for the rows of `dataset.full`
    vectors: EntityVectors | None
    stamp: str


def _judge_inputs(
    dataset: Dataset, options: FitJudgeOptions, table: Any, names: Any
) -> _JudgeInputs:
    """`table` is the `TripleTable` behind `dataset`, if `options` use any of its columns."""
    if names is not None and options.text_model is None:
        raise InputError("In `reed fit`, --names is what --text-model embeds. Give that too.")
    if options.text_model and Path(options.text_model).is_dir():  # to be found from anywhere
        options = options.replace(text_model=str(Path(options.text_model).resolve()))
    columns = None if options.use is None else _columns(dataset, table, options.use)
    entities, embedded = dataset.vocabulary.entities, None
    texts = read_names(names, entities)
    if options.text_model is not None:
        _LOG.info("Embedding %s names.", f"{len(entities):,}")
        embedded = embed_names(options.text_model, entities, texts)
    vectors = EntityVectors.of(dataset.entity_features, embedded) if options.evidence else None
    given = [sorted(texts.items()), None if columns is None else columns.to_dict("list")]
    stamp = hashlib.sha256(json.dumps(given).encode()).hexdigest()
    return _JudgeInputs(options, columns, vectors, stamp)


def _with_judge(model: Model, dataset: Dataset, inputs: _JudgeInputs) -> Fitted:
    fitted, (options, columns, vectors, stamp) = Fitted.of(model, dataset), inputs
    if options.is_reed_alone:
        return fitted

    def retrain(train: Labelled) -> Model:
        config = model.config.replace(epochs=model.history.kept_epoch)
        features = (dataset.entity_features, dataset.relation_features)
        return train_without_validation(config, dataset.vocabulary, train, features=features)

    _LOG.info("Fitting the judge.")
    rows, full, generated = _teaching_rows(dataset), dataset.full, dataset.generated
    is_generated = bool(generated[rows][~full.labels[rows]].all() and generated.any())
    rows = rows[~generated[rows] | (rows >= dataset.train.size)]
    everything = Candidates(full.triples, columns)
    labelled = (everything.take(rows), full.labels[rows])
    judge = fit_judge(
        options,
        model,
        dataset.train,
        retrain,
        *labelled,
        vectors=vectors,
        is_generated=is_generated,
    )
    test = everything.take(np.arange(full.size - dataset.test.size, full.size))
    held_out = Labelled.empty() if dataset.split == "given" else dataset.unseen
    featurizer = dataclasses.replace(judge.featurizer, held_out=held_out)
    judge = dataclasses.replace(judge, featurizer=featurizer, stamp=stamp)
    return dataclasses.replace(fitted, judge=judge, test_columns=test.columns)


def _with_fair_negatives(loaded: Dataset, source: Any) -> Dataset:
    """Each split's generated negatives come from its own facts. A given training split's do."""
    known = None
    if isinstance(source, TripleTable):  # no negative may equal a triple whose label is blank
        known = source.ids(loaded.vocabulary)
        known = known[(known >= 0).all(axis=1)]
    return with_own_negatives(loaded, SPLITS[1:] if loaded.split == "given" else SPLITS, known)


def fit(
    data: Any,
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    shard: bool = False,
    try_query_ramp: bool = False,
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
    `try_query_ramp` also trains RAMP on the query, with its own defaults, and keeps the model that
    ranks the validation facts better. Such a run is not resumed if it is interrupted.
    `progress` is told the steps taken and the most there are.
    """
    kinds = (Config, FitJudgeOptions, SplitOptions, ReadOptions)
    chosen, judging, splitting, reading = share_out(options, *kinds)
    folder = None
    if out is not None:
        inputs = input_files(data, entity_features, names)
        folder = check_folder(out, [CHECKPOINT, *MODEL_FILES], overwrite=True, inputs=inputs)
        check_export_is_no_input(folder, inputs)
    is_read = isinstance(data, Dataset) and judging.get("use") is None
    source = data if is_read else read_source(data, ReadOptions(**reading))
    loaded = load_dataset(source, entity_features=entity_features, **splitting, **reading)
    loaded = dataclasses.replace(loaded, name=source_name(data))
    dataset = _with_fair_negatives(loaded, source)
    given = _judge_inputs(dataset, FitJudgeOptions(**judging), source, names)
    devices = jax.local_devices() if shard else None
    if devices and len(devices) > 1 and chosen.get("encoder") != "query-ramp":
        chosen.setdefault("updates", "all")  # a sharded step updates every row
    config = practical_config(dataset, **chosen)
    if try_query_ramp and not config.on_query:
        configs = (config, practical_config(dataset, encoder="query-ramp", seed=config.seed))
        if folder is not None:
            found = (_finished(folder, dataset, each, given) for each in configs)
            if not overwrite and (saved := next(filter(None, found), None)):
                return saved
            check_folder(folder, MODEL_FILES, overwrite=overwrite)
        fitted = _with_judge(_best_ranker(dataset, configs, devices, progress), dataset, given)
        if folder is not None:
            save_model(fitted, folder, overwrite=overwrite)
        return fitted
    if folder is None:
        return _with_judge(
            train(dataset, config, devices=devices, progress=progress), dataset, given
        )
    if not overwrite:
        if not is_unfinished(folder) and (
            done := _finished(folder, dataset, config, given)
            or _older(folder, loaded, chosen, given)
        ):
            _LOG.info("%s already holds the model for this data and these options.", folder)
            return done
        # The release that began a run may have had other defaults, and other negatives.
        for begun in (dataset, loaded):
            if (older := older_config(folder, begun.fingerprint)) and _agrees(older, chosen):
                dataset, config = begun, older
    run = start_run(dataset, config, devices)
    return _train_in(folder, dataset, given, run, overwrite, progress)


def _best_ranker(
    dataset: Dataset, configs: tuple[Config, Config], devices: Any, progress: Progress | None
) -> Model:
    if not dataset.valid.labels.any():
        raise InputError("--try-query-ramp needs validation facts. Give --valid-share above 0.")
    models = [train(dataset, config, devices=devices, progress=progress) for config in configs]
    by_mrr = configs[0].replace(monitor="mrr")
    data = (dataset.train, dataset.valid, dataset.num_relations)
    usual, on_query = (validation_metric(model.scorer, by_mrr, *data) for model in models)
    _LOG.info("The validation MRR is %.3f, and %.3f with RAMP on the query.", usual, on_query)
    return models[on_query > usual]


def _agrees(config: Config, chosen: dict[str, Any]) -> bool:
    return all(value in (getattr(config, name), "auto", None) for name, value in chosen.items())


def _saved(folder: Path, dataset: Dataset) -> Fitted | None:
    with contextlib.suppress(InputError):
        saved = load_model(folder)
        return saved if saved.dataset.fingerprint == dataset.fingerprint else None
    return None


def _has_judge_from(saved: Fitted, given: _JudgeInputs) -> bool:
    if saved.judge is None:
        return given.options.is_reed_alone
    return (saved.judge.options, saved.judge.stamp) == (given.options, given.stamp)


def _finished(folder: Path, dataset: Dataset, config: Config, given: _JudgeInputs) -> Fitted | None:
    """The model in `folder`, if this call made it."""
    saved = _saved(folder, dataset)
    return (
        saved if saved and saved.model.config == config and _has_judge_from(saved, given) else None
    )


def _older(
    folder: Path, loaded: Dataset, chosen: dict[str, Any], given: _JudgeInputs
) -> Fitted | None:
    """The model in `folder`, if this call made it in an older format. Format 1 had no judge."""
    saved = _saved(folder, loaded)
    if not (saved and is_of_older_format(folder) and _agrees(saved.model.config, chosen)):
        return None
    if _has_judge_from(saved, given) or (not saved.judge and given.options == FitJudgeOptions()):
        _LOG.warning("%s is from an earlier release. For today's judge, give --overwrite.", folder)
        return saved
    return None


def _train_in(
    folder: Path,
    dataset: Dataset,
    given: _JudgeInputs,
    run: Run,
    overwrite: bool,
    progress: Progress | None,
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
        overwrite = checkpoints.overwrite or bool(_finished(folder, dataset, run.config, given))
        check_folder(folder, MODEL_FILES, overwrite=overwrite)
        try:
            fitted = _with_judge(run.finish(on_progress), dataset, given)
        except DivergedError:
            checkpoints.remove()  # it would only diverge again
            raise
        save_model(fitted, folder, overwrite=overwrite)
        checkpoints.remove()
    return fitted
