"""Given features and embedded names, as one vector for each entity, new ones included."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from reed_jax.curate.evidence.vectors import Vectors
from reed_jax.errors import InputError

_MOST_WIDTH = 128


def readable(name: str) -> str:
    """The words in an id, such as the last part of an IRI."""
    if "://" in name:
        name = unquote(re.split(r"[/#]", name.rstrip("/>"))[-1])
    return name.replace("_", " ").strip()


@functools.lru_cache(maxsize=1)
def _text_encoder(text_model: str) -> Any:
    try:
        import sentence_transformers
    except ImportError as error:
        raise InputError('--text-model needs an extra: pip install "reed_jax[text]".') from error
    try:
        return sentence_transformers.SentenceTransformer(text_model)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load --text-model {text_model!r}. Give a folder, or a hub name such as "
            f"sentence-transformers/all-MiniLM-L6-v2. ({error})"
        ) from error


def embed_names(
    text_model: str, entities: Sequence[str], names: Mapping[str, Sequence[str]]
) -> np.ndarray:
    """Embeds each entity's texts in `names`, or else the words of its id."""
    texts = [": ".join(names.get(entity, ())) or readable(entity) for entity in entities]
    return np.asarray(_text_encoder(text_model).encode(texts, show_progress_bar=False), np.float32)


def _joined(features: np.ndarray | None, embedded: np.ndarray | None) -> np.ndarray:
    return np.hstack([part for part in (features, embedded) if part is not None])


class EntityVectors(NamedTuple):
    """The known entities' vectors on their principal axes, and the map that gives a new one's."""

    table: np.ndarray  # float32 [entities, width]
    centre: np.ndarray  # of the features and then the embedded names
    axes: np.ndarray  # [their width, width]

    @staticmethod
    def of(features: np.ndarray | None, embedded: np.ndarray | None) -> "EntityVectors | None":
        """Features are brought to one scale, and together weigh as much as the embedded names."""
        if features is None and embedded is None:
            return None
        spreads = []
        if features is not None:
            spreads.append(features.std(axis=0, dtype=float) * features.shape[1] ** 0.5)
        if embedded is not None:
            spreads.append(np.full(embedded.shape[1], embedded.var(axis=0).sum() ** 0.5))
        raw, spread = _joined(features, embedded), np.concatenate(spreads)
        centre, scales = raw.mean(axis=0), 1 / np.where(spread > 0, spread, np.inf)
        sample = (raw[:: -(-len(raw) // 5000)] - centre) * scales
        directions = np.linalg.svd(sample, full_matrices=False).Vh[:_MOST_WIDTH]
        axes = (directions * scales).T.astype(np.float32)
        return EntityVectors(((raw - centre) @ axes).astype(np.float32), centre, axes)

    def with_new(
        self, features: np.ndarray | None, embedded: np.ndarray | None, ends: np.ndarray
    ) -> Vectors:
        """`ends` count the known entities and then the new ones. NaN is a number not given."""
        new = np.nan_to_num(_joined(features, embedded) - self.centre) @ self.axes
        return Vectors(np.vstack([self.table, new.astype(np.float32)]), ends)

    def of_ids(self, triples: np.ndarray) -> Vectors:
        """The id -1 gets no vector."""
        none = np.zeros_like(self.table[:1])
        return Vectors(np.vstack([self.table, none]), triples[:, ::2].copy())
