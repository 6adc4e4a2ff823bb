"""What a name shows without the graph: its kind, its words, a vector, and whether it is new."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd

from reed_jax.curate.evidence.gathering import Vectors
from reed_jax.errors import InputError
from reed_jax.io.triple_table import ROLES

ENDS = ("head", "tail")
ODDNESS = [f"odd_{end}" for end in ENDS]
_ODD = 0.05  # of the commonest kind's count, below which a kind is odd in its place
# The first pattern that matches gives the kind: its group, or else the word.
_KINDS = [
    (r'".*"(\^\^.+|@[\w-]+)', ""),
    (r'"?\d{4}-\d\d(?:-\d\d.*)?"?', "date"),
    (r'"?[+-]?\d[\d.,]*(?:e[+-]?\d+)?"?', "number"),
    (r'".*"', "literal"),
    (r"(\S+://\S*[/#])[^/#]+/?", ""),
    (r"([^\s:]+:+)\S.*", ""),
    (r"([^\W\d]+)[ -]?\d+", ""),
]
_MOST_WIDTH = 128


def readable(name: str) -> str:
    """The words in an id, such as the last part of an IRI."""
    if "://" in name:
        name = unquote(re.split(r"[/#]", name.rstrip("/>"))[-1])
    return name.replace("_", " ").strip()


def kind_of(name: str) -> str:
    """A type prefix, a namespace, or the kind of a literal."""
    for pattern, word in _KINDS:
        if match := re.fullmatch(pattern, name):
            return word or match[1]
    return "text"


def _words(name: str) -> tuple[str, ...]:
    text = re.sub(r"^[^\s:]+:+(?=\S)", "", readable(name))
    return tuple(re.findall(r"[^\W\d]+", text.casefold())) or ("",)


def _each(function: Callable[[str], Any], names: pd.Series) -> pd.Series:
    """`function` of every name, called once for each distinct one."""
    places, distinct = pd.factorize(names)
    return pd.Series([function(name) for name in distinct], dtype=object)[places].reset_index(
        drop=True
    )


def _overlap(head: tuple[str, ...], tail: tuple[str, ...]) -> str:
    if head == tail:
        return "all their words"
    if head[-1] == tail[-1]:
        return "their last word"
    return "no word" if set(head).isdisjoint(tail) else "a word"


def name_features(names: pd.DataFrame) -> dict[str, tuple[pd.DataFrame, pd.DataFrame]]:
    """Numbers and categories: of the head's name, of the tail's, and of both together."""
    found, words = {}, {end: _each(_words, names[end]) for end in ENDS}
    relations = names["relation"].to_numpy(object) + " "
    for end in ENDS:
        kinds = _each(kind_of, names[end])
        sizes = {"words": words[end].map(len), "letters": _each(len, names[end])}
        texts = {
            "name": names[end].to_numpy(object),
            "kind": kinds,
            "kind_in_relation": relations + kinds,
            "first_word": words[end].map(lambda each: each[0]),
            "last_word": words[end].map(lambda each: each[-1]),
        }
        found[end] = tuple(pd.DataFrame(x).add_prefix(f"{end}_") for x in (sizes, texts))
    overlaps = pd.DataFrame({"overlap": list(map(_overlap, *words.values()))})
    return found | {"both": (overlaps[[]], overlaps)}


class UsualKinds:
    """The kinds of name that each relation has at each end, among some facts."""

    def __init__(self, facts: pd.DataFrame) -> None:
        self._counts = {end: self._kinds(facts, end).value_counts() for end in ENDS}

    @staticmethod
    def _kinds(names: pd.DataFrame, end: str) -> pd.DataFrame:
        relations = names["relation"].to_numpy(object)
        return pd.DataFrame({"relation": relations, "kind": _each(kind_of, names[end])})

    def oddness(self, names: pd.DataFrame) -> pd.DataFrame:
        """For each end: 0 for a usual kind, and otherwise the logarithm of how much too rare."""
        found = {}
        for title, (end, counts) in zip(ODDNESS, self._counts.items(), strict=True):
            kinds = self._kinds(names, end)
            own = counts.reindex(pd.MultiIndex.from_frame(kinds), fill_value=0).to_numpy()
            most = counts.groupby("relation").max().reindex(kinds["relation"], fill_value=0)
            found[title] = np.log(np.maximum(_ODD * most.to_numpy() / (own + 0.5), 1))
        return pd.DataFrame(found)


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


def _listed(word: str, flags: np.ndarray) -> np.ndarray:
    """For bool [n, 3], text such as "unknown head, tail"; blank where no flag is set."""
    roles = ([role for i, role in enumerate(ROLES) if code >> i & 1] for code in range(1, 8))
    texts = np.array(["", *(f"{word} {', '.join(some)}" for some in roles)], object)
    return texts[flags @ np.array([1, 2, 4])]


def name_notes(ids: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """A name is unknown if its id is -1, and untrained if none of the triples `trained` has it."""
    seen = (np.unique(trained[:, ::2]), np.unique(trained[:, 1]))
    untrained = np.stack([~np.isin(ids[:, i], seen[i % 2]) for i in range(3)], axis=1)
    unknown = ids < 0
    return np.where(
        unknown.any(axis=1), _listed("unknown", unknown), _listed("untrained", untrained)
    )
