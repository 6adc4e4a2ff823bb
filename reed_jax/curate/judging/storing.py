"""A judge as JSON and arrays. Its trees are LightGBM's text, so nothing is pickled."""

from typing import Any

import numpy as np

from reed_jax.curate.evidence.gathering import Facts
from reed_jax.curate.judging.columns import Column
from reed_jax.curate.judging.combining import Part
from reed_jax.curate.judging.entity_vectors import EntityVectors
from reed_jax.curate.judging.judge import Judge
from reed_jax.curate.judging.observer import Observer
from reed_jax.curate.judging.sources import Scales
from reed_jax.curate.judging.trees import Trees
from reed_jax.models.model import Model
from reed_jax.options.judge import FitJudgeOptions


def _stored_part(part: Part) -> dict[str, Any]:
    return {"reads": part.reads, "trees": part.trees.text, "tree_share": part.tree_share}


def _restored_part(entries: dict[str, Any], weights: np.ndarray) -> Part:
    return Part(tuple(entries["reads"]), weights, Trees(entries["trees"]), entries["tree_share"])


def stored_judge(judge: Judge) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    trees = judge.observer.trees
    entries = {
        "options": judge.options.as_dict(),
        "chosen": judge.chosen,
        "chosen_without_columns": judge.chosen_without_columns,
        "validation": judge.validation,
        "stamp": judge.stamp,
        "columns": [column._asdict() for column in judge.scales.columns],
        "quantiles": judge.scales.quantiles,
        "graph_trees": None if trees is None else trees.text,
        "parts": {name: _stored_part(part) for name, part in judge.parts.items()},
    }
    arrays = {f"weights/{name}": part.weights for name, part in judge.parts.items()}
    arrays["graph"] = judge.observer.facts.triples
    if judge.vectors is not None:
        arrays |= {f"vectors/{name}": x for name, x in judge.vectors._asdict().items()}
    return entries, arrays


def restored_judge(entries: dict[str, Any], arrays: dict[str, np.ndarray], model: Model) -> Judge:
    trees = None if entries["graph_trees"] is None else Trees(entries["graph_trees"])
    vectors = None
    if "vectors/table" in arrays:
        vectors = EntityVectors(*(arrays[f"vectors/{name}"] for name in EntityVectors._fields))
    columns = [Column(**column) for column in entries["columns"]]
    return Judge(
        options=FitJudgeOptions(**entries["options"]),
        observer=Observer(Facts(arrays["graph"], *map(len, model.vocabulary)), model, trees),
        vectors=vectors,
        scales=Scales(len(model.vocabulary.relations), columns, entries["quantiles"]),
        parts={
            name: _restored_part(part, arrays[f"weights/{name}"])
            for name, part in entries["parts"].items()
        },
        chosen=entries["chosen"],
        chosen_without_columns=entries["chosen_without_columns"],
        validation=entries["validation"],
        stamp=entries["stamp"],
    )
