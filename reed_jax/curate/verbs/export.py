"""`reed export`: a model's embeddings and data as tables, by name."""

from typing import Any, Unpack

import numpy as np
import pandas as pd

from reed_jax.curate.fitted import Fitted, as_fitted
from reed_jax.data.triple_sets import named
from reed_jax.io.atomic import staged_folder
from reed_jax.io.ownership import PathLike
from reed_jax.io.writing import RDF_SUFFIXES, check_base, write_draft
from reed_jax.models.model import Model
from reed_jax.options.keywords import ExportKeywords
from reed_jax.options.verbs import ExportOptions, share_out
from reed_jax.records import SPLITS


def _vectors(first: dict[str, Any], arrays: dict[str, Any]) -> pd.DataFrame:
    """The columns `first`, then each array's rows, flattened into columns name_0, name_1, ..."""
    blocks = (
        pd.DataFrame(np.asarray(array).reshape(len(array), -1)).add_prefix(f"{name}_")
        for name, array in arrays.items()
    )
    return pd.concat([pd.DataFrame(first), *blocks], axis=1)


def _relations(model: Model) -> pd.DataFrame:
    """The encoder's output for each relation, if any, and the decoder's own parameters for it."""
    names, encoded = model.vocabulary.relations, model.scorer.encoded.relations
    arrays = {} if encoded is None else {"x": encoded}
    for leaf in model.network.architecture.decoder.leaves:
        if (
            not model.config.on_query
            and leaf.shape[0] == len(names)
            and not leaf.name.endswith(".bases")
        ):
            arrays[leaf.name] = model.weights.params[leaf.name]
    cuts, slopes = model.thresholds
    return _vectors({"relation": names, "threshold": cuts, "slope": slopes}, arrays)


def export(
    model: Fitted | PathLike,
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    **options: Unpack[ExportKeywords],
) -> dict[str, pd.DataFrame]:
    """Returns these tables, and writes them to the folder `out` in the option `format`.

    entities              the vectors that the decoder reads
    relations             each relation's threshold and parameters
    graph                 the facts that messages pass along
    generated_negatives   with their split
    train, valid, test    with labels; `load_dataset` reads the folder as these splits

    In RDF, the last three and `graph` hold their facts alone, and the other tables are csv.
    """
    (chosen,) = share_out(options, ExportOptions)
    asked = ExportOptions(**chosen)
    check_base(asked.base)
    fitted = as_fitted(model)
    dataset, vocabulary = fitted.dataset, fitted.dataset.vocabulary
    parts = {split: getattr(dataset, split) for split in SPLITS}
    splits = np.repeat(SPLITS, [part.size for part in parts.values()])[fitted.generated]
    entities = {"x": fitted.model.scorer.encoded.entities}
    tables = {
        "entities": _vectors({"entity": vocabulary.entities}, entities),
        "relations": _relations(fitted.model),
        "graph": named(vocabulary, fitted.model.facts),
        "generated_negatives": named(
            vocabulary, dataset.full.triples[fitted.generated], label=False, split=splits
        ),
        **{split: named(vocabulary, p.triples, label=p.labels) for split, p in parts.items()},
    }
    if out is not None:
        files = {_file_name(name, asked.format): table for name, table in tables.items()}
        with staged_folder(out, list(files), overwrite=overwrite) as draft:
            for name, table in files.items():
                write_draft(table, draft / name, asked.base)
    return tables


def _file_name(table: str, suffix: str) -> str:
    fits = f".{suffix}" not in RDF_SUFFIXES or table in ("graph", *SPLITS)
    return f"{table}.{suffix if fits else 'csv'}"


def rows_written(name: str, table: pd.DataFrame, suffix: str) -> int:
    """How many rows of one of `export`'s tables reach its file. RDF has no false triples."""
    return (
        int(table["label"].sum()) if name in SPLITS and f".{suffix}" in RDF_SUFFIXES else len(table)
    )
