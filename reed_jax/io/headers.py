"""The words by which a header, or `--columns`, says what a column holds."""

import re
import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

from reed_jax.errors import InputError
from reed_jax.io.triple_table import ROLES
from reed_jax.options.declare import suggestion

# A word yields without a question only to one of an earlier group: `source` to `head`.
WORDS = {
    "head": "head subject subj sub entity1 node1, h s src source from, start",
    "relation": "relation predicate pred rel relationship metaedge, property r p edge, type",
    "tail": "tail object obj entity2 node2, t o dst destination target to, end",
    "label": "label truth truthvalue istrue true iscorrect correct gold groundtruth",
    "split": "split",
    "negated": "negated isnegated negation predicatemodifier",
}
_ID_ENDINGS = ("id", "uri", "iri", "curie", "cui", "qid")
_ENDINGS = ("", "name", "entity", "node", "type", "label", *_ID_ENDINGS)
# Neo4j puts a name before its own words, and a type after a property. APOC nests its properties.
_MARKED = re.compile(r":(?:START_ID|END_ID|TYPE)\b|(?:^|(?<=^properties\.))negated(?=:\w+$|$)")
_PAIRS = {
    *(("h", "t"), ("s", "o"), ("from", "to"), ("start", "end")),
    *(("src", "dst"), ("src", "destination"), ("src", "target")),
    *(("source", "destination"), ("source", "target")),
}
# Each tool's own names for the head, the relation and the tail. The first that fits is taken.
_CONVENTIONS = {
    "Neo4j": (r".*:start_id(\(.*\))?", ".*:type", r".*:end_id(\(.*\))?"),
    "APOC": ("_start", "_type", "_end"),
    "APOC JSON": (r"start\.id", "label", r"end\.id"),
    "reed": ("head", "relation", "tail"),
    "KGX": ("subject", "predicate", "object"),
    "KGTK": ("node1", "label", "node2"),
    "Gephi": ("source", "label", "target"),
}
DIRECTIONS = {"directed", "undirected"}
NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", re.IGNORECASE)
MEASURE = re.compile(
    r"weight|score|conf(idence|\b)|prob|count\b|strength|similarity|distance|rating|time",
    re.IGNORECASE,
)
# Annotation tools put a task's fields under a key of their own, and people's answers under another.
_WRAPPED = re.compile(
    r"^(?:data|fields|inputs|triple)\.|^responses\.(?=label$)|(?<=^label)\.responses$"
)
_EXAMPLE = "such as head,tail,relation,_,label or head=Drug,relation=Effect,tail=3"
Places = dict[str, int | None]  # by role, from 0; None says that there is no such column


class Word(NamedTuple):
    role: str
    group: int
    rank: int
    stem: str
    ending: str


def _vocabulary() -> dict[str, Word]:
    words: dict[str, Word] = {}
    for role, groups in WORDS.items():
        for group, stems in enumerate(groups.split(",")):
            for stem in stems.split():
                for ending in _ENDINGS if role in ROLES and len(stem) > 2 else [""]:
                    if ending != "type" or role == "relation":
                        words[stem + ending] = Word(role, group, len(words), stem, ending)
    return words


_KNOWN = _vocabulary()


def plain(cell: str) -> str:
    """`Head entity`, `head_entity` and `# HEAD-ENTITY` are the same word."""
    return re.sub(r"[\W_]+", "", re.sub(r"(?<=\S)\s*\([^()]*\)\s*$", "", cell).casefold())


def word_of(cell: str) -> Word | None:
    marked = _MARKED.search(cell)
    return _KNOWN.get(plain(marked[0] if marked else _WRAPPED.sub("", cell)))


def is_spelt_out(cell: str) -> bool:
    """Made-up graphs use names like `r` and `node1`, so such a word alone proves no header."""
    return len(plain(cell)) > 2 and plain(cell).isalpha()


def _claims(header: Sequence[str]) -> dict[str, dict[int, Word]]:
    """For each role, the columns whose names could mean it, the likeliest first."""
    found = sorted((word, i) for i, cell in enumerate(header) if (word := word_of(cell)))
    return {role: {i: word for word, i in found if word.role == role} for role in WORDS}


def roles_in(header: Sequence[str]) -> dict[str, int]:
    """The likeliest column of each role that a header names, whatever the rows hold."""
    roles = {role: next(iter(words)) for role, words in _claims(header).items() if words}
    if "relation" not in roles and roles.keys() >= {"head", "tail", "label"}:
        roles["relation"] = roles.pop("label")  # an edge list: source, label, target
    return roles


def names_a_triple(header: Sequence[str]) -> bool:
    return roles_in(header).keys() >= set(ROLES)


def names_two_ends(header: Sequence[str]) -> bool:
    return roles_in(header).keys() >= {"head", "tail"}


class Contest(NamedTuple):
    """For each role, the column that wins it and then any with an equal claim."""

    columns: dict[str, list[int]]
    convention: str | None


def contest(
    header: Sequence[str], values: Callable[[int], set[str]], holds_labels: Callable[[int], bool]
) -> Contest:
    """`values` gives a column's first cells that are filled, in lower case."""
    claims = _claims(header)
    types = [i for i in claims["relation"] if plain(header[i]) == "type"]
    directions = [i for i in types if values(i) & DIRECTIONS]
    convention, fixed = _convention(header, is_gephi=bool(directions))
    if convention == "Gephi":  # its Type says whether an edge is directed, and its Label is a name
        claims["relation"] = {i: w for i, w in claims["relation"].items() if i not in directions}
        if "relation" in fixed and not values(fixed["relation"]):
            del claims["label"][fixed.pop("relation")]
    if fixed.get("relation") in claims["label"]:
        place = fixed.pop("relation")
        if values(place) and not holds_labels(place):
            fixed["relation"] = place
    _drop_unpaired(claims["head"], claims["tail"])
    columns = {}
    for role, words in claims.items():
        if role in fixed:  # only its own ids can dispute a name
            ids = [i for i in words if _is_id_of(header[i], header[fixed[role]])]
            columns[role] = [fixed[role], *ids]
        elif free := [i for i in words if i not in fixed.values()]:
            columns[role] = [i for i in free if _is_equal_claim(words[i], words[free[0]])]
    if columns.keys() >= {"head", "tail", "label"} and "relation" not in columns:
        label = columns["label"][0]
        if values(label) and not holds_labels(label):
            columns["relation"] = columns.pop("label")[:1]
    return Contest(columns, convention)


def _is_equal_claim(word: Word, best: Word) -> bool:
    """Beside `source`, `source_name` describes it, but `source_id` may tell namesakes apart."""
    describes = word.stem == best.stem and not best.ending and word.ending not in ("", *_ID_ENDINGS)
    return word.group == best.group and not describes


def _is_id_of(cell: str, other: str) -> bool:
    return plain(cell) in (plain(other) + ending for ending in _ID_ENDINGS)


def _convention(header: Sequence[str], *, is_gephi: bool) -> tuple[str | None, dict[str, int]]:
    """The tool whose names for the two ends the header has, and the columns that it names."""
    for tool, patterns in _CONVENTIONS.items():
        places = {
            role: i
            for role, pattern in zip(ROLES, patterns, strict=True)
            for i, cell in enumerate(header)
            if re.fullmatch(pattern, cell.strip(), re.IGNORECASE)
        }
        if "head" in places and "tail" in places and (is_gephi or tool != "Gephi"):
            return tool, places
    return None, {}


def _drop_unpaired(heads: dict[int, Word], tails: dict[int, Word]) -> None:
    """Beside `from` and `to`, a `source` without a `target` says where a row came from."""
    pairs = [(h, t) for h in heads for t in tails if (heads[h].stem, tails[t].stem) in _PAIRS]
    paired = {i for pair in pairs for i in pair}
    for words in (heads, tails) if pairs else ():
        for i in [i for i, word in words.items() if word.group and i not in paired]:
            del words[i]


class Wanted(NamedTuple):
    places: Places
    names: dict[str, str]
    listed: list[str]  # the words of a list in file order
    text: str | None

    def advice(self, *pairs: str) -> str:
        """The whole option, ready for a shell: what was given, and then `pairs`."""
        return "--columns " + shlex.quote(",".join(filter(None, [self.text, *pairs])))


def pair_for(role: str, column: int | None, header: Sequence[str]) -> str:
    """What --columns must hold to give `column` this role."""
    if column is None:
        return f"{role}=none"
    name = "".join(header[column : column + 1]).strip()
    is_safe = re.fullmatch(r"[^\W\d][\w.]*", name) and name != "none"
    is_unique = [cell.strip().casefold() for cell in header].count(name.casefold()) == 1
    return f"{role}={name if is_safe and is_unique else column + 1}"


def parse_columns(text: str | None) -> Wanted:
    """Roles in file order, or header names in triple order; then role=name and role=number."""
    wanted = Wanted({}, {}, [], text)
    parts = [] if text is None else [part.strip() for part in text.split(",")]
    words = [part for part in parts if "=" not in part]
    roles = roles_in(words)
    if "label" in words and roles.get("relation") == words.index("label") and "head" in words:
        roles["label"] = roles.pop("relation")
    has_ends = roles.keys() >= {"head", "tail"}
    # In source,interaction,target the middle word is the title of the relations.
    are_titles = len(words) in (3, 4) and "_" not in words and roles.get("tail") == 2
    if has_ends and ("relation" in roles or not are_titles):
        wanted.places.update({"relation": None} | roles)
        wanted.listed.extend(words)
    elif len(words) in (3, 4):
        wanted.names.update(zip(WORDS, words, strict=False))
    elif words:
        raise InputError(f"--columns {text!r} must name the head and the tail, {_EXAMPLE}.")
    for pair in (part for part in parts if "=" in part):
        role, _, value = map(str.strip, pair.partition("="))
        if role not in WORDS:
            raise InputError(f"--columns does not know {role!r}. {suggestion(role, WORDS)}")
        wanted.names.pop(role, None)
        if value.isdecimal() and len(value) < 7 and int(value) > 0:
            wanted.places[role] = int(value) - 1
        elif value in ("", "none") and role not in ("head", "tail"):
            wanted.places[role] = None
        else:
            wanted.places.pop(role, None)
            wanted.names[role] = value
    return wanted
