"""A model with its data and its judge, as `fit` returns it and `load_model` opens it."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd

from reed_jax.checks import check_triples
from reed_jax.curate.judging.features import Candidates
from reed_jax.curate.judging.judge import Judge, restored_judge
from reed_jax.data.datasets import load_dataset
from reed_jax.data.negatives import with_fair_held_out
from reed_jax.errors import InputError
from reed_jax.evaluation.reverses import given_away, without_reverses
from reed_jax.evaluation.validation import validation_scores
from reed_jax.io.ownership import PathLike
from reed_jax.models.model import Model, data_of
from reed_jax.records import SPLITS, Dataset, among
from reed_jax.saving.models import Stored, read_model
from reed_jax.training.adopting import transfer


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """What `fit` returns and a saved model holds."""

    model: Model
    dataset: Dataset
    generated: np.ndarray  # bool, for each row of `dataset.full`: a negative that was sampled
    judge: Judge | None = None  # without one, the verdicts are those of `model`
    test_columns: pd.DataFrame | None = None  # the test split's cells that the judge reads

    @staticmethod
    def of(model: Model, dataset: Dataset | None = None) -> "Fitted":
        """Pairs a model with its data: by default, the data that it holds."""
        dataset = data_of(model, dataset)
        return Fitted(model, dataset, dataset.generated)

    @functools.cached_property
    def fair_dataset(self) -> Dataset:
        """The data for figures: `dataset`, unless its generated negatives would flatter."""
        return with_fair_held_out(self.dataset)

    def scores(self, triples: np.ndarray, columns: pd.DataFrame | None = None) -> np.ndarray:
        """The `score` that `predict` gives, for ids [n, 3] and the text of any columns in use."""
        if self.judge is None:
            return self.model.margins(triples)
        triples = np.asarray(triples)
        check_triples(triples, *map(len, self.model.vocabulary))
        return self.judge.log_odds(Candidates(triples, columns))

    def summary(self) -> dict[str, Any]:
        """Sizes, settings and how training went, ready for JSON."""
        dataset, config, history = self.dataset, self.model.config, self.model.history
        return {
            "data": dataset.name,
            "entities": dataset.num_entities,
            "relations": dataset.num_relations,
            "split": dataset.split,
            "split_seed": dataset.split_seed,
            **{name: getattr(dataset, name).size for name in SPLITS},
            "generated_negatives": int(self.generated.sum()),
            "parameters": self.model.network.architecture.num_parameters,
            "epochs": len(history.losses),
            "kept_epoch": history.kept_epoch,
            **self._validation(),
            "compile_seconds": history.compile_seconds,
            "train_seconds": history.train_seconds,
            "config": config.as_dict(),
            "judge": self.judge and self.judge.summary(),
        }

    def _validation(self) -> dict[str, Any]:
        """Accuracy is scored afresh, since a stored check may have seen the triples' own labels."""
        model, dataset, valid = self.model, self.fair_dataset, self.fair_dataset.valid
        value = dict(model.history.checks).get(model.history.kept_epoch)
        scores = validation_scores(model.scorer, model.config, valid, dataset.num_relations)
        if value is not None and model.config.monitor == "accuracy" and valid.size:
            value = float(np.mean((scores > 0) == valid.labels))
        generated = dataset.full.triples[dataset.generated]
        return {
            "validation": value,
            "validation_generated": bool(among(valid.triples, generated).any()),
            "validation_facts": len(valid.positives),
            **without_reverses(scores, valid, dataset),
            "test_reversed_in_training": int(given_away(dataset.test, dataset).sum()),
        }

    def stored(self) -> Stored:
        """What `save_model` writes."""
        judge, arrays = self.judge.stored() if self.judge else (None, {})
        cells = None if self.test_columns is None else self.test_columns.to_dict("list")
        entries = {"judge": judge, "test_columns": cells}
        return Stored(self.model, self.dataset, self.generated, entries, arrays)

    def __repr__(self) -> str:
        config = self.model.config
        method = config.encoder if config.on_query else config.decoder
        return f"<Fitted {method} with {config.layers} layers on {self.dataset.name}>"


def _restored(stored: Stored) -> Fitted:
    model, dataset, generated, entries, arrays = stored
    if entries["judge"] is None:
        return Fitted(model, dataset, generated)
    judge = restored_judge(entries["judge"], dict(arrays), model)
    cells = None if entries["test_columns"] is None else pd.DataFrame(entries["test_columns"])
    return Fitted(model, dataset, generated, judge, cells)


def load_model(path: PathLike) -> Fitted:
    """Opens a saved model, which scores as it did when saved. Refuses a damaged or newer one."""
    return read_model(path, _restored)


def as_fitted(model: Fitted | Model | PathLike, graph: Any = None) -> Fitted:
    """On another `graph` the model judges alone, since a judge knows only the one it was fit on."""
    if isinstance(model, Model):
        fitted = Fitted.of(model)
    else:
        fitted = model if isinstance(model, Fitted) else load_model(model)
    if graph is None:
        return fitted
    if not fitted.model.config.on_query:
        raise InputError(
            "This model learned its own entities, so it cannot be given another --graph. Fit one "
            "with --encoder query-ramp."
        )
    return Fitted.of(transfer(fitted.model, load_dataset(graph, valid_share=0, test_share=0)))
