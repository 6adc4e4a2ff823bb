"""The words by which a header, or `--columns`, names what a column holds."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from reed_jax.errors import InputError
from reed_jax.io.triple_table import ROLES
from reed_jax.options.declare import suggestion

# Where two columns could play a role, the earlier word wins: `source` yields to `head`.
_WORDS = {
    "head": "head subject subj sub h s entity1 node1 src source from start",
    "relation": "relation predicate pred rel relationship property r p edge type",
    "tail": "tail object obj t o entity2 node2 dst destination target to end",
    "label": "label truth truthvalue istrue true iscorrect correct gold groundtruth",
    "split": "split",
}
_ENDINGS = ("", "name", "entity", "node", "type", "label", "id", "uri")
_RANKS = {
    word + ending: (role, rank, place)
    for role, words in _WORDS.items()
    for rank, word in enumerate(words.split())
    for place, ending in enumerate(_ENDINGS if role in ROLES and len(word) > 2 else [""])
    if ending != "type" or role == "relation"
}
_EXAMPLE = "such as head,tail,relation,_,label or head=Drug,relation=Effect,tail=3"


def plain(cell: str) -> str:
    """`Head entity`, `head_entity` and `# HEAD-ENTITY` are the same word."""
    return re.sub(r"[\W_]+", "", re.sub(r"(?<=\S)\s*\([^()]*\)\s*$", "", cell).casefold())


def roles_in(cells: Sequence[str]) -> dict[str, int]:
    """The column of each role that a header row names."""
    found = sorted((_RANKS[word], i) for i, word in enumerate(map(plain, cells)) if word in _RANKS)
    roles = {role: i for (role, _, _), i in reversed(found)}
    if "relation" not in roles and roles.keys() >= {"head", "tail", "label"}:
        roles["relation"] = roles.pop("label")  # an edge list: source, label, target
    return roles


def names_a_triple(cells: Sequence[str]) -> bool:
    return roles_in(cells).keys() >= set(ROLES)


def is_spelt_out(cell: str) -> bool:
    """Made-up graphs use names like `r` and `node1`, so such a word alone proves no header."""
    return len(plain(cell)) > 2 and plain(cell).isalpha()


class Wanted(NamedTuple):
    """What `--columns` asks for."""

    places: dict[str, int | None]  # from 0; None says that there is no such column
    names: dict[str, str]
    listed: int = 0  # the length of a list in file order


def parse_columns(text: str | None) -> Wanted:
    """Roles in file order; role=name and role=number pairs; or header names in triple order."""
    if text is None:
        return Wanted({}, {})
    words = [word.strip() for word in text.split(",")]
    if not any("=" in word for word in words):
        if names_a_triple(words):
            return Wanted(dict(roles_in(words)), {}, len(words))
        if len(words) not in (3, 4):
            raise InputError(f"--columns {text!r} must name head, relation and tail, {_EXAMPLE}.")
        return Wanted({}, dict(zip(_WORDS, words, strict=False)))
    wanted = Wanted({}, {})
    for role, _, value in (map(str.strip, word.partition("=")) for word in words):
        if role not in _WORDS:
            raise InputError(f"--columns does not know {role!r}. {suggestion(role, _WORDS)}")
        if value.isdecimal() and int(value) > 0:
            wanted.places[role] = int(value) - 1
        elif value in ("", "none") and role not in ROLES:
            wanted.places[role] = None
        else:
            wanted.names[role] = value
    return wanted
