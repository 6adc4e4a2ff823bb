"""The folder that holds a model, with the data that it was fit on."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import jax
import numpy as np
import safetensors.numpy

from reed_jax.errors import InputError
from reed_jax.io.atomic import staged_folder
from reed_jax.io.ownership import PathLike, as_path
from reed_jax.io.versioned import header, json_bytes, read_versioned
from reed_jax.models.leaves import Weights, stamped
from reed_jax.models.model import History, Model, Posterior, Thresholds, check_rebuildable, data_of
from reed_jax.models.network import Network, build_network
from reed_jax.options.config import Config
from reed_jax.records import SPLITS, Dataset, Labelled, Vocabulary
from reed_jax.saving.checkpoints import is_unfinished
from reed_jax.saving.exports import retire_export

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
_FORMAT_1 = ("settings.json", "vocabulary.json", "weights.safetensors", "data.safetensors")
_PARTS = (*_FORMAT_1, "judge.json", "judge.safetensors")
MODEL_FILES = (*_PARTS, MANIFEST)
_FEATURES = ("entity_features", "relation_features")
_PROVENANCE = (
    *("name", "split", "split_seed", "generated_negatives"),
    *("earlier_seeds", "drawn_labels_hash"),  # from format 3
)
_Restored = TypeVar("_Restored")


class Stored(NamedTuple):
    """What a model's folder holds. A judge is only JSON and arrays here."""

    model: Model
    dataset: Dataset
    generated: np.ndarray  # bool, for each row of `dataset.full`: a negative that was sampled
    judge_entries: Mapping[str, Any] = MappingProxyType({"judge": None, "test_columns": None})
    judge_arrays: Mapping[str, np.ndarray] = MappingProxyType({})


@runtime_checkable
class Storable(Protocol):
    """A model with more to save than itself, such as the result of `fit`."""

    def stored(self) -> Stored: ...


def _packed(arrays: Mapping[str, Any]) -> bytes:
    present = {name: np.asarray(x, order="C") for name, x in arrays.items() if x is not None}
    return safetensors.numpy.save(present)


def _contents(stored: Stored) -> tuple[bytes, ...]:
    """The bytes of each of `_PARTS`."""
    model, dataset = stored.model, stored.dataset
    settings: dict[str, Any] = {
        "config": model.config.as_dict(),
        "data": {name: getattr(dataset, name) for name in _PROVENANCE},
        "history": model.history._asdict(),
    }
    groups = model.weights._asdict().items()
    weights = {f"{group}/{name}": x for group, arrays in groups for name, x in arrays.items()}
    if own := model.posterior:
        for field, value in own._asdict().items():
            if isinstance(value, Mapping):
                weights |= {f"posterior/{field}/{name}": x for name, x in value.items()}
            else:
                settings.setdefault("posterior", {})[field] = value
    data = {"graph": model.facts, "generated": stored.generated}
    data |= {name: getattr(dataset, name) for name in _FEATURES}
    for split in SPLITS:
        data |= {f"{split}/{name}": x for name, x in getattr(dataset, split)._asdict().items()}
    return (
        json_bytes(settings),
        json_bytes(model.vocabulary._asdict()),
        _packed(weights | {"thresholds": model.thresholds.cuts, "slopes": model.thresholds.slopes}),
        _packed(data),
        json_bytes(dict(stored.judge_entries)),
        _packed(stored.judge_arrays),
    )


def save_model(fitted: Storable | Model, out: PathLike, *, overwrite: bool = False) -> None:
    """Writes the model whole or not at all. Other files in the folder `out` are left alone."""
    if isinstance(fitted, Model):
        dataset = data_of(fitted, None)
        stored = Stored(fitted, dataset, dataset.generated)
    elif isinstance(fitted, Storable):
        stored = fitted.stored()
    else:
        raise InputError(
            f"Cannot save a {type(fitted).__name__}. Pass the result of `fit` or `train`."
        )
    if stored.model.network.architecture.own:
        raise InputError(
            "A `TripleModel` is code, which a saved model never holds. Keep `model.params` "
            "yourself, as with flax.serialization, and give them to `as_model` later."
        )
    features = (stored.dataset.entity_features, stored.dataset.relation_features)
    check_rebuildable(stored.model, "saved", features)
    with staged_folder(out, MODEL_FILES, overwrite=overwrite) as draft:
        checksums = {}
        for name, content in zip(_PARTS, _contents(stored), strict=True):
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


def is_of_older_format(folder: Path) -> bool:
    return _manifest(folder)["format_version"] < FORMAT_VERSION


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


def _posterior(settings: dict[str, Any], arrays: dict[str, Any]) -> Posterior | None:
    if "posterior" not in settings:
        return None

    def group(field: str) -> dict[str, Any]:
        start = f"posterior/{field}/"
        return {k.removeprefix(start): x for k, x in arrays.items() if k.startswith(start)}

    return Posterior(group("means"), group("deviations"), group("centre"), **settings["posterior"])


def _assemble(folder: Path, contents: list[bytes]) -> Stored:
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
    trained = (weights, thresholds, history, dataset, _posterior(settings, arrays))
    model = Model(config, vocabulary, data["graph"], network, *trained)
    if not contents[4:]:
        return Stored(model, dataset, data["generated"])
    judge = json.loads(contents[4]), safetensors.numpy.load(contents[5])
    return Stored(model, dataset, data["generated"], *judge)


def read_model(path: PathLike, restore: Callable[[Stored], _Restored]) -> _Restored:
    """Gives what `restore` makes of a saved model. Refuses a damaged or newer one."""
    folder = as_path(path)
    try:
        return restore(_assemble(folder, _verified_contents(folder)))
    except (KeyError, TypeError) as error:
        raise _damaged(folder, f"an entry is missing or of the wrong kind ({error})") from error
