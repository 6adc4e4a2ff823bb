"""A model with the data that it was fit on, and the folder that holds both."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import safetensors.numpy

from reed_jax.errors import InputError
from reed_jax.evaluation.reverses import given_away, without_reverses
from reed_jax.io.atomic import staged_folder
from reed_jax.io.ownership import PathLike, as_path
from reed_jax.io.versioned import header, json_bytes, read_versioned
from reed_jax.judging.judge import Cases, Judge
from reed_jax.models.checks import check_triples
from reed_jax.models.leaves import Weights, stamped
from reed_jax.models.model import History, Model, Thresholds, data_of
from reed_jax.models.network import Network, build_network
from reed_jax.models.rebuilding import check_rebuildable
from reed_jax.options.config import Config
from reed_jax.records import SPLITS, Dataset, Labelled, Vocabulary
from reed_jax.saving.checkpoints import is_unfinished
from reed_jax.saving.exports import retire_export
from reed_jax.saving.judges import restored_judge, stored_judge
from reed_jax.training.validation import validation_scores

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
_FORMAT_1 = ("settings.json", "vocabulary.json", "weights.safetensors", "data.safetensors")
_PARTS = (*_FORMAT_1, "judge.json", "judge.safetensors")
MODEL_FILES = (*_PARTS, MANIFEST)
_FEATURES = ("entity_features", "relation_features")
_PROVENANCE = ("name", "split", "split_seed", "generated_negatives")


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

    def scores(self, triples: np.ndarray, columns: pd.DataFrame | None = None) -> np.ndarray:
        """The `score` that `predict` gives, for ids [n, 3] and the text of any columns in use."""
        if self.judge is None:
            return self.model.margins(triples)
        triples = np.asarray(triples)
        check_triples(triples, *map(len, self.model.vocabulary))
        return self.judge.log_odds(Cases(triples, columns))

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
        model, dataset, valid = self.model, self.dataset, self.dataset.valid
        value = dict(model.history.checks).get(model.history.kept_epoch)
        scores = validation_scores(model.scorer, model.config, valid, dataset.num_relations)
        if value is not None and model.config.monitor == "accuracy" and valid.size:
            value = float(np.mean((scores > 0) == valid.labels))
        return {
            "validation": value,
            "validation_facts": len(valid.positives),
            **without_reverses(scores, valid, dataset),
            "test_reversed_in_training": int(given_away(dataset.test, dataset).sum()),
        }

    def __repr__(self) -> str:
        config = self.model.config
        return f"<Fitted {config.decoder} with {config.layers} layers on {self.dataset.name}>"


def _packed(arrays: dict[str, Any]) -> bytes:
    present = {name: np.asarray(x, order="C") for name, x in arrays.items() if x is not None}
    return safetensors.numpy.save(present)


def _contents(fitted: Fitted) -> tuple[bytes, ...]:
    """The bytes of each of `_PARTS`."""
    model, dataset = fitted.model, fitted.dataset
    settings = {
        "config": model.config.as_dict(),
        "data": {name: getattr(dataset, name) for name in _PROVENANCE},
        "history": model.history._asdict(),
    }
    groups = model.weights._asdict().items()
    weights = {f"{group}/{name}": x for group, arrays in groups for name, x in arrays.items()}
    data = {"graph": model.facts, "generated": fitted.generated}
    data |= {name: getattr(dataset, name) for name in _FEATURES}
    for split in SPLITS:
        data |= {f"{split}/{name}": x for name, x in getattr(dataset, split)._asdict().items()}
    judge, judge_arrays = stored_judge(fitted.judge) if fitted.judge else (None, {})
    cells = None if fitted.test_columns is None else fitted.test_columns.to_dict("list")
    return (
        json_bytes(settings),
        json_bytes(model.vocabulary._asdict()),
        _packed(weights | {"thresholds": model.thresholds.cuts, "slopes": model.thresholds.slopes}),
        _packed(data),
        json_bytes({"judge": judge, "test_columns": cells}),
        _packed(judge_arrays),
    )


def save_model(fitted: Fitted | Model, out: PathLike, *, overwrite: bool = False) -> None:
    """Writes the model whole or not at all. Other files in the folder `out` are left alone."""
    if not isinstance(fitted, Fitted | Model):
        raise InputError(
            f"Cannot save a {type(fitted).__name__}. Pass the result of `fit` or `train`."
        )
    fitted = as_fitted(fitted)
    features = (fitted.dataset.entity_features, fitted.dataset.relation_features)
    check_rebuildable(fitted.model, "saved", features)
    with staged_folder(out, MODEL_FILES, overwrite=overwrite) as draft:
        checksums = {}
        for name, content in zip(_PARTS, _contents(fitted), strict=True):
            (draft / name).write_bytes(content)
            checksums[name] = hashlib.sha256(content).hexdigest()
        manifest = header("saved model", FORMAT_VERSION) | {"sha256": checksums}
        (draft / MANIFEST).write_bytes(json_bytes(manifest))
        retire_export(as_path(out))


def _damaged(folder: Path, cause: str) -> InputError:
    return InputError(
        f"The saved model {folder} is damaged: {cause}. Restore it from a copy, or fit it again "
        "with --overwrite."
    )


def _manifest(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / MANIFEST, "saved model", FORMAT_VERSION)


def predates_judges(folder: Path) -> bool:
    return _manifest(folder)["format_version"] == 1


def _verified_contents(folder: Path) -> list[bytes]:
    if not (folder / MANIFEST).is_file():
        if is_unfinished(folder):
            raise InputError(f"Training in {folder} has not finished. Run `reed fit` again.")
        cause = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a saved model: {cause}. Give the --out of `reed fit`.")
    manifest = _manifest(folder)
    checksums, contents = manifest["sha256"], []
    for name in _FORMAT_1 if manifest["format_version"] == 1 else _PARTS:
        if not (folder / name).is_file():
            raise _damaged(folder, f"{name} is missing")
        contents.append((folder / name).read_bytes())
        if hashlib.sha256(contents[-1]).hexdigest() != checksums[name]:
            raise _damaged(folder, f"{name} does not match its checksum")
    return contents


def _config(stored: dict[str, Any], folder: Path) -> Config:
    """A field added since the model was saved takes its default, which keeps the old behaviour."""
    try:
        return Config().replace(**stored)
    except InputError as error:
        raise InputError(
            f"{folder} needs a newer reed_jax, or an encoder or decoder that you must register "
            f"first, as with --import. {error}"
        ) from error


def _weights(arrays: dict[str, Any], network: Network, folder: Path) -> Weights:
    leaves = network.architecture.leaves
    params = {leaf.name: arrays[f"params/{leaf.name}"] for leaf in leaves}
    for leaf in leaves:
        if (shape := params[leaf.name].shape) != leaf.shape:
            raise _damaged(folder, f"{leaf.name} has shape {shape} in place of {leaf.shape}")
    rest = {leaf.name: arrays[f"rest/{leaf.name}"] for leaf in leaves if leaf.compact}
    return jax.device_put(Weights(params, stamped(rest, network.architecture.stamp)))


def _assemble(folder: Path, contents: list[bytes]) -> Fitted:
    settings, names = map(json.loads, contents[:2])
    arrays, data = map(safetensors.numpy.load, contents[2:4])
    config, past = _config(settings["config"], folder), History(**settings["history"])
    vocabulary = Vocabulary(tuple(names["entities"]), tuple(names["relations"]))
    features: dict[str, Any] = {name: data.get(name) for name in _FEATURES}
    parts: dict[str, Any] = {s: Labelled(data[f"{s}/triples"], data[f"{s}/labels"]) for s in SPLITS}
    origin = {k: tuple(v) if isinstance(v, list) else v for k, v in settings["data"].items()}
    fields: dict[str, Any] = origin | parts | features
    generated = Labelled.join(list(parts.values())).triples[data["generated"]]
    dataset = Dataset(vocabulary=vocabulary, generated_triples=generated, **fields)
    network = build_network(config, data["graph"], *map(len, vocabulary), **features)
    history = past._replace(losses=tuple(past.losses), checks=tuple((e, v) for e, v in past.checks))
    weights = _weights(arrays, network, folder)
    thresholds = Thresholds(arrays["thresholds"], arrays["slopes"])
    model = Model(config, vocabulary, data["graph"], network, weights, thresholds, history, dataset)
    fitted = Fitted(model, dataset, data["generated"])
    return _with_judge(fitted, *contents[4:]) if contents[4:] else fitted


def _with_judge(fitted: Fitted, text: bytes, packed: bytes) -> Fitted:
    entries, arrays = json.loads(text), safetensors.numpy.load(packed)
    if entries["judge"] is None:
        return fitted
    judge = restored_judge(entries["judge"], arrays, fitted.model)
    cells = None if entries["test_columns"] is None else pd.DataFrame(entries["test_columns"])
    return dataclasses.replace(fitted, judge=judge, test_columns=cells)


def load_model(path: PathLike) -> Fitted:
    """Opens a saved model, which scores as it did when saved. Refuses a damaged or newer one."""
    folder = as_path(path)
    try:
        return _assemble(folder, _verified_contents(folder))
    except (KeyError, TypeError) as error:
        raise _damaged(folder, f"an entry is missing or of the wrong kind ({error})") from error


def as_fitted(model: Fitted | Model | PathLike) -> Fitted:
    if isinstance(model, Model):
        return Fitted.of(model)
    return model if isinstance(model, Fitted) else load_model(model)
