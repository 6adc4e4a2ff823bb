"""What `reed fit` gives its judge. It is all read and checked before any training."""

import dataclasses
import hashlib
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reed_jax.curate.fitted import Fitted
from reed_jax.curate.judging.columns import used_columns
from reed_jax.curate.judging.entity_vectors import EntityVectors, embed_names
from reed_jax.curate.judging.judge import Cases
from reed_jax.curate.judging.lessons import plausible_errors
from reed_jax.curate.judging.schooling import Schooling
from reed_jax.errors import InputError
from reed_jax.io.entity_tables import read_names
from reed_jax.io.triple_table import UNLABELLED, TripleTable
from reed_jax.models.model import Model
from reed_jax.options.judge import FitJudgeOptions
from reed_jax.records import Dataset, Labelled, rows_in
from reed_jax.training.certifying import train_without_validation

_LOG = logging.getLogger("reed_jax")
_FEW = 300  # validation triples
_LIKE_SHARES = 0.1  # the gap in their shares of true triples, within which two splits are alike


def _teaching_rows(dataset: Dataset) -> np.ndarray:
    """The rows of `dataset.full` whose labels the judge learns from.

    They are the validation triples, and the training triples too if those are of the same kind.
    Facts with generated negatives are not: the judge makes better examples of that kind itself.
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


@dataclasses.dataclass(frozen=True)
class Material:
    dataset: Dataset
    options: FitJudgeOptions
    columns: pd.DataFrame | None  # for the rows of `dataset.full`
    vectors: EntityVectors | None
    stamp: str

    @staticmethod
    def of(dataset: Dataset, options: FitJudgeOptions, table: Any, names: Any) -> "Material":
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
        return Material(dataset, options, columns, vectors, stamp)

    def made(self, fitted: Fitted) -> bool:
        """Whether the judge of `fitted`, a model of the same data, came from this."""
        if fitted.judge is None:
            return self.options.is_reed_alone
        return (fitted.judge.options, fitted.judge.stamp) == (self.options, self.stamp)

    def fitted(self, model: Model) -> Fitted:
        """`model`, which was trained on the data set, with its judge."""
        dataset, fitted = self.dataset, Fitted.of(model, self.dataset)
        if self.options.is_reed_alone:
            return fitted

        def retrain(train: Labelled) -> Model:
            config = model.config.replace(epochs=model.history.kept_epoch)
            features = (dataset.entity_features, dataset.relation_features)
            return train_without_validation(config, dataset.vocabulary, train, features=features)

        _LOG.info("Fitting the judge.")
        rows, everything = _teaching_rows(dataset), Cases(dataset.full.triples, self.columns)
        schooling = Schooling(self.options, model, dataset.train, retrain, self.vectors)
        cases, labels = everything.take(rows), dataset.full.labels[rows]
        if dataset.generated[rows][~labels].all() and self.columns is None:
            errors = plausible_errors(dataset, model.config.seed)
            cases = Cases(np.concatenate([cases.triples, errors]))
            labels = np.pad(labels, (0, len(errors)))
        judge = schooling.judge(cases, labels)
        test = np.arange(dataset.train.size + dataset.valid.size, dataset.full.size)
        judge = dataclasses.replace(judge, stamp=self.stamp)
        return dataclasses.replace(fitted, judge=judge, test_columns=everything.take(test).columns)
