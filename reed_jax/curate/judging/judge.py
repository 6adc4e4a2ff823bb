"""The judge: its parts, which of them weighs a triple, and how it is stored."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reed_jax.curate.evidence.gathering import FoldedGraph
from reed_jax.curate.judging.combining import Part, combine
from reed_jax.curate.judging.encoding import Encoding
from reed_jax.curate.judging.examples import GraphTrees
from reed_jax.curate.judging.features import SLIP_SCORE, Candidates, Features, Featurizer
from reed_jax.curate.judging.names import EntityVectors
from reed_jax.curate.judging.trees import Trees
from reed_jax.curate.judging.user_columns import Column
from reed_jax.evaluation.classification import classification_metrics
from reed_jax.models.model import Model
from reed_jax.options.judge import FitJudgeOptions
from reed_jax.records import Labelled, among

_SLIP_RATE = 0.25  # slips that are expected among the candidates, for each true one
# The odds of being a slip up to which a triple has the benefit of the doubt. Real labels show what
# becomes of those whose ends the graph does not join, so only the plainest of them are overruled.
_PLAIN_ODDS, _PLAIN_ODDS_BESIDE_LABELS = 2.0, 50.0
# More true triples than false ones among those that look like slips, and their share of the labels.
_LEAST_TO_OVERRULE, _SHARE_TO_OVERRULE = 3, 0.01


class Weigher(NamedTuple):
    """All that a judge learns from labels."""

    encoding: Encoding
    parts: dict[str, Part]  # the best first
    slip_rate: float
    plain_odds: float  # for a triple whose ends the graph does not join
    # How many labels it learned from, and each part's metrics on them, by cross-validation.
    validation: dict[str, Any]

    @staticmethod
    def fit(
        encoding: Encoding,
        features: Features,
        labels: np.ndarray,
        seed: int,
        *,
        originals: np.ndarray,
        is_generated: bool,
    ) -> "Weigher":
        """`originals` is as in `combine`."""
        parts, held_out, counted = combine(encoding.sources(features), labels, seed, originals)
        metrics = {name: classification_metrics(x, labels[counted]) for name, x in held_out.items()}
        validation = {"labels": int(counted.sum()), "parts": metrics}
        plain_odds = _PLAIN_ODDS if is_generated else _PLAIN_ODDS_BESIDE_LABELS
        rate = _slip_rate(features, labels, plain_odds)
        return Weigher(encoding, parts, rate, plain_odds, validation)

    def best(self, without: tuple[str, ...] = ()) -> str:
        """The best part that reads none of these sources."""
        return next(name for name, part in self.parts.items() if not {*part.reads} & {*without})

    def _slip_effect(self, features: Features, part: Part, log_odds: np.ndarray) -> np.ndarray:
        """A false triple is of the kinds that the labels show, or a slip. So their odds add up."""
        if not self.slip_rate or "evidence" not in part.reads:
            return np.zeros(len(log_odds))
        odds = self.slip_rate * _slip_odds(features, self.plain_odds)
        return -np.log1p(odds * np.exp(np.minimum(log_odds, 500)))

    def log_odds(self, features: Features, name: str) -> np.ndarray:
        """By the part of that name."""
        part = self.parts[name]
        found = np.concatenate([part.log_odds(self.encoding.sources(x)) for x in features.chunks()])
        return found + self._slip_effect(features, part, found)

    def effects(self, features: Features, name: str) -> pd.DataFrame:
        """`log_odds` as a sum: a column for each source that the part reads, and one for slips."""
        part = self.parts[name]
        found = pd.concat([part.effects(self.encoding.sources(x)) for x in features.chunks()])
        return found.assign(slip=self._slip_effect(features, part, found.to_numpy().sum(axis=1)))


def _slip_odds(features: Features, plain_odds: float) -> np.ndarray:
    numbers = features.numbers
    is_joined = (numbers["edges"] > 0) | (numbers["loop"] >= 0)
    odds = np.exp(-numbers[SLIP_SCORE].to_numpy(float))
    # A small graph teaches the trees little, but can show that a relation has no such fact at all.
    is_unheard_of = (numbers["loop"] == 0) | ((numbers["reverse"] > 0) & (numbers["symmetry"] == 0))
    odds = np.maximum(odds, (is_unheard_of * numbers["relation_facts"] / 2).to_numpy())
    return np.maximum(odds - np.where(is_joined, _PLAIN_ODDS, plain_odds), 0)


def _slip_rate(features: Features, labels: np.ndarray, plain_odds: float) -> float:
    """Zero if the labels overrule the graph, as when it holds a mutual relation one way only."""
    if SLIP_SCORE not in features.numbers:
        return 0.0
    doubted = labels[_SLIP_RATE * _slip_odds(features, plain_odds) > 1]
    excess = doubted.sum() - (~doubted).sum()
    return (
        0.0 if excess >= max(_LEAST_TO_OVERRULE, _SHARE_TO_OVERRULE * len(labels)) else _SLIP_RATE
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Judge:
    options: FitJudgeOptions
    featurizer: Featurizer
    weigher: Weigher
    trained: np.ndarray  # the triples that ReED knows by heart, and so has no say on
    offsets: np.ndarray  # added to the log odds, for each relation and last for a new one
    # [relations, 2]: the false and the true labels that it learned from, unless any were generated.
    label_counts: np.ndarray | None = None
    stamp: str = ""  # a hash of the columns and names that it was given

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.weigher.encoding.columns]

    def summary(self) -> dict[str, Any]:
        """Its options, the part that was chosen, and how each part did, ready for JSON."""
        return self.options.as_dict() | {"chosen": self.weigher.best()} | self.weigher.validation

    def _shared_out(self, candidates: Candidates) -> Iterator[tuple[np.ndarray, str]]:
        """Some rows at a time, with the best part whose sources can speak of them."""
        triples, columns, vectors, _ = candidates
        is_new = (triples[:, ::2] < 0).all(axis=1) & (columns is None)
        if vectors is not None:
            is_new &= ~np.isin(vectors.ends, np.flatnonzero(vectors.table.any(axis=1))).any(axis=1)
        is_new |= triples[:, 1] < 0
        is_trained, lacking = among(triples, self.trained), ("columns",) * (columns is None)
        for rows, without in (
            (~is_new & ~is_trained, ()),
            (is_trained, ("reed",)),
            (is_new, ("reed", "evidence")),
        ):
            if rows.any():
                yield np.flatnonzero(rows), self.weigher.best((*lacking, *without))

    def log_odds(self, candidates: Candidates, features: Features | None = None) -> np.ndarray:
        """`features` are the candidates', if they are at hand."""
        found = self.offsets[candidates.triples[:, 1]]
        if len(found):
            features = features or self.featurizer.features(candidates)
            for rows, part in self._shared_out(candidates):
                found[rows] += self.weigher.log_odds(features.take(rows), part)
        return found

    def effects(self, candidates: Candidates, features: Features) -> pd.DataFrame:
        """`log_odds` as a sum over the sources. One that had no say on a row is NaN there."""
        groups = self._shared_out(candidates)
        found = [self.weigher.effects(features.take(x), part).set_axis(x) for x, part in groups]
        effects = pd.concat(found).sort_index()
        effects["relation"] += self.offsets[candidates.triples[:, 1]]
        return effects

    def stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """As JSON and arrays. Its trees are LightGBM's text, so nothing is pickled."""
        encoding, parts, slip_rate, plain_odds, validation = self.weigher
        trees, vectors = self.featurizer.trees, self.featurizer.vectors
        entries = {
            "options": self.options.as_dict(),
            "validation": validation,
            "stamp": self.stamp,
            "columns": [column._asdict() for column in encoding.columns],
            "quantiles": encoding.quantiles,
            "categories": encoding.categories,
            "graph_trees": trees and trees.swaps.text,
            "slip_trees": trees and trees.slips.text,
            "slip_rate": slip_rate,
            "plain_odds": plain_odds,
            "order": list(parts),
            "parts": {
                name: {
                    "reads": part.reads,
                    "trees": part.trees.text,
                    "tree_share": part.tree_share,
                    "typical": part.typical,
                }
                for name, part in parts.items()
            },
        }
        arrays = {f"weights/{name}": part.weights for name, part in parts.items()}
        arrays |= {"graph": self.featurizer.graph.triples, "trained": self.trained}
        arrays |= {f"held_out/{name}": x for name, x in self.featurizer.held_out._asdict().items()}
        if vectors is not None:
            arrays |= {f"vectors/{name}": x for name, x in vectors._asdict().items()}
        return entries, arrays | {"offsets": self.offsets, "label_counts": self.label_counts}


def _from_format_2(entries: Mapping[str, Any], num_relations: int) -> tuple[dict, dict]:
    """The entries and arrays that format 3 added, with values that leave every score as it was."""
    parts = {name: part | {"typical": {}} for name, part in entries["parts"].items()}
    rest = sorted(parts, key=lambda name: -len(parts[name]["reads"]))
    order = [entries["chosen"], entries["chosen_without_columns"], *rest]
    added: dict[str, Any] = {
        "categories": {},
        "slip_trees": "",
        "slip_rate": 0.0,
        "plain_odds": 0.0,
    }
    added |= {"order": order, "parts": parts}
    none = Labelled.empty()
    arrays = {"trained": none.triples, "offsets": np.zeros(num_relations + 1)}
    return added, arrays | {"held_out/triples": none.triples, "held_out/labels": none.labels}


def restored_judge(entries: dict[str, Any], arrays: dict[str, np.ndarray], model: Model) -> Judge:
    """The judge that gave these as `stored`, in any format."""
    num_entities, num_relations = map(len, model.vocabulary)
    if "order" not in entries:
        added_entries, added_arrays = _from_format_2(entries, num_relations)
        entries, arrays = entries | added_entries, arrays | added_arrays
    trees = vectors = None
    if entries["graph_trees"] is not None:
        trees = GraphTrees(Trees(entries["graph_trees"]), Trees(entries["slip_trees"]))
    if "vectors/table" in arrays:
        vectors = EntityVectors(*(arrays[f"vectors/{name}"] for name in EntityVectors._fields))
    graph = FoldedGraph(arrays["graph"], num_entities, num_relations)
    held_out = Labelled(arrays["held_out/triples"], arrays["held_out/labels"])
    columns = [Column(**column) for column in entries["columns"]]
    encoding = Encoding(num_relations, columns, entries["quantiles"], entries["categories"])
    parts = {}
    for name in entries["order"]:
        part, weights = entries["parts"][name], arrays[f"weights/{name}"]
        own_trees = Trees(part["trees"]), part["tree_share"]
        parts[name] = Part(tuple(part["reads"]), weights, part["typical"], *own_trees)
    return Judge(
        FitJudgeOptions(**entries["options"]),
        Featurizer(model.vocabulary, graph, model, trees, vectors, held_out),
        Weigher(
            encoding, parts, entries["slip_rate"], entries["plain_odds"], entries["validation"]
        ),
        arrays["trained"],
        arrays["offsets"],
        arrays.get("label_counts"),
        entries["stamp"],
    )
