"""Reads the columns of labels, splits and negations, and notices a verdict that nothing named."""

import ast
import json
import re
import shlex
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from reed_jax.errors import InputError
from reed_jax.io.cells import Row, cell_text
from reed_jax.io.headers import DIRECTIONS, parse_columns
from reed_jax.io.triple_table import FALSE, SPLIT_WORDS, TRUE, UNLABELLED, encode


def _meanings(true: str, false: str) -> dict[str, int]:
    return dict.fromkeys(true.split(","), TRUE) | dict.fromkeys(false.split(","), FALSE)


# These answer a question, which may be "is it wrong?".
_ANSWERS = _meanings(
    "1,true,t,yes,y,wahr,vrai,verdadero,vero,ja,oui,sí",
    "0,-1,false,f,no,n,falsch,faux,falso,nein,non",
)
# These judge the row by themselves.
_JUDGEMENTS = _meanings(
    "correct,right,valid,accept,accepted,approve,approved,confirmed,verified,good,ok,keep,pass"
    ",passed,supported,plausible,✓,✔,✅,👍",
    "incorrect,wrong,invalid,reject,rejected,declined,refuted,not correct,bad,not ok,drop,discard"
    ",remove,delete,fail,failed,unsupported,not supported,implausible,✗,✘,❌,👎",
)
# These are also the relations of many graphs, so they are labels only in a column of labels.
_STANCES = _meanings("positive,pos,agree,supports", "negative,neg,disagree,refutes")
_STANDARD = _ANSWERS | _JUDGEMENTS | _STANCES
_NEGATIONS = _ANSWERS | _meanings("not,x", ",none,null,na,nan")
_NEGATIONS |= {word: TRUE if meaning == FALSE else FALSE for word, meaning in _JUDGEMENTS.items()}
_NUMPY_GAP = re.compile(r"'\s+'")  # NumPy prints ['yes' 'no']
_UNKNOWN = -2
_MOST_VERDICTS = 8  # different words in a column of them
# These are matched against a title's words, in lower case with spaces between them.
_VERDICT_TITLE = re.compile(
    r"\b(?:verdict|judg|review|decision|annot|(?:in)?valid|verif|(?:in)?correct|wrong|error|approv"
    r"|accept|reject|status|choice|answer|response|rating|assess|check|flag|eval|truth|human|gold"
    r"|keep|quality|outcome)|^label"
)
_WHO_OR_WHEN = re.compile(
    r"\b(?:annotator|reviewer|user|by|id|at|from|to|time|date|count|responses status)s?$|^total "
)
_MACHINE_TITLE = re.compile(r"\b(?:suggest|predict|pred\b|model|llm|gpt|auto|machine|classifier)")
Place = Callable[[int], str]


def _word(cell: str) -> str:
    """Folds case, the ways of typing a sign or digit, and 1.0, 1,00 or 1E+00 into 1."""
    word = unicodedata.normalize("NFKC", cell).strip().casefold().rstrip("\ufe0f")
    word = word.replace("\N{MINUS SIGN}", "-").removeprefix("'")
    try:
        return str(float(word.replace(",", "."))).removesuffix(".0")
    except ValueError:
        return word


def _words(cell: str) -> set[str]:
    """A cell's word, or the answers in a list of them, as Argilla and Label Studio write it."""
    for parse in (json.loads, ast.literal_eval) if cell.startswith(("[", "{")) else ():
        try:
            return set(map(_word, _answers(parse(_NUMPY_GAP.sub("', '", cell))))) - {""}
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return {_word(cell)} - {""}


def _answers(value: Any) -> list[str]:
    if isinstance(value, list):
        return [answer for item in value for answer in _answers(item)]
    if not isinstance(value, dict):
        return [cell_text(value)]
    if value.get("was_cancelled") or value.get("status") in ("discarded", "draft"):
        return []
    return _answers([value[key] for key in ("result", "value", "choices") if key in value])


def negates(cell: str) -> bool:
    return _NEGATIONS.get(_word(cell)) == TRUE


def _meaning(cell: str, meanings: Mapping[str, int]) -> int | None:
    """Annotators who disagree leave a row unlabelled."""
    first, *others = {meanings.get(word) for word in _words(cell) or [""]}
    return None if None in (first, *others) else UNLABELLED if others else first


def _decode(
    cells: pa.ChunkedArray, meanings: Mapping[str, int], place: Place, advice: str
) -> np.ndarray:
    """Each cell's meaning. `advice` follows the first cell that has none."""
    values, ids = encode(cells.chunks)
    found = (_meaning(value, meanings) for value in values)
    codes = np.array([_UNKNOWN if x is None else x for x in found], np.int8)[ids]
    if (codes == _UNKNOWN).any():
        row = int(np.argmax(codes == _UNKNOWN))
        raise InputError(f"{place(row)}: {values[ids[row]][:200]!r} is not {advice}.")
    return codes


def few_words(cells: Iterable[str]) -> set[str] | None:
    """The words of a column, with "" for a blank, unless they are too many for verdicts."""
    words: set[str] = set()
    for cell in cells:
        words |= _words(cell) or {""}
        if len(words) > _MOST_VERDICTS:
            return None
    return words


class Labels:
    """The meaning of each label word in one file. A blank is unlabelled, never false."""

    def __init__(self, label_words: str | None, columns: str | None = None) -> None:
        self._advice = parse_columns(columns).advice
        self._custom = label_words is not None
        self._meanings = (_STANDARD if label_words is None else _parse(label_words)).copy()
        self._meanings[""] = UNLABELLED

    def meaning(self, cell: str) -> int | None:
        return _meaning(cell, self._meanings)

    def is_plain(self, cell: str) -> bool:
        """Whether a cell is a label wherever it stands."""
        return self.meaning(cell) is not None and (self._custom or _word(cell) not in _STANCES)

    def fill(self, rows: list[Row], column: int) -> bool:
        """Whether most cells that are filled are labels. The others are reported later, by line."""
        cells = [cell for row in rows if (cell := row.cell(column))]
        return 2 * sum(map(self.is_plain, cells)) > len(cells)

    def read(self, cells: pa.ChunkedArray, place: Place) -> np.ndarray:
        known = "1/0, 1/-1, true/false, yes/no, correct/incorrect and the like"
        spellings = cells.unique().to_pylist()
        advice = (
            f"a label. Labels are {'those of --label-words' if self._custom else known}, or blank."
            f" Give your own with {self._words_option(few_words(spellings) or set())}; or"
            f" {self._advice('label=NAME')} if another column holds the labels, or"
            f" {self._advice('label=none')} if every row is a fact"
        )
        labels = _decode(cells, self._meanings, place, advice)
        # Each word's first spelling, which `unique` lists before its others.
        spelt = {_word(cell): cell for cell in reversed(spellings)}
        if not self._custom and spelt.keys() >= {"0", "-1"}:
            row = max(cells.index(spelt[word]).as_py() for word in ("0", "-1"))
            raise InputError(
                f"{place(row)}: the labels include both 0 and -1, and one may mean unknown. Give"
                " --label-words 1,-1,0 (0 is unlabelled), 1,0,-1 or 1,0/-1 (both are false)."
            )
        return labels

    def read_splits(self, cells: pa.ChunkedArray, place: Place) -> np.ndarray:
        advice = f"train, valid or test. Correct it, or give {self._advice('split=none')}"
        return _decode(cells, SPLIT_WORDS, place, advice)

    def read_negated(self, cells: pa.ChunkedArray, place: Place) -> np.ndarray:
        advice = f"true, false or blank. Correct it, or give {self._advice('negated=none')}"
        return _decode(cells, _NEGATIONS, place, advice) != FALSE

    def _words_option(self, words: set[str]) -> str:
        """Beside a word for true and one for false, any others leave a row unlabelled."""
        groups = [
            sorted(w for w in words if self._meanings.get(w) == x) for x in (TRUE, FALSE, None)
        ]
        if not all(groups) or any(re.search("[,/]", word) for word in words):
            return "--label-words TRUE,FALSE,UNLABELLED"
        return "--label-words " + shlex.quote(",".join(map("/".join, groups)))

    def _judge(self, words: set[str]) -> bool:
        """Whether these words are verdicts, whatever their title. 0, 1 and 2 are counts."""
        meanings = set(map(self._meanings.get, words))
        if meanings >= {TRUE, FALSE}:
            return None not in meanings or not any(map(str.isdecimal, words))
        opposites = {no + word for word in words - {""} for no in ("not ", "un", "in", "ir")}
        return FALSE in map(_JUDGEMENTS.get, words) or bool((words & opposites) - DIRECTIONS)

    def verdicts(self, columns: Mapping[int, tuple[str, set[str]]]) -> list[int]:
        """Of columns with these titles and words, those likeliest to say which rows are false."""
        ranks: dict[int, tuple[bool, int]] = {}
        for i, (title, words) in columns.items():
            meanings, is_machine = set(map(self._meanings.get, words)), is_machines(title)
            title = _spaced(title)
            is_titled = _VERDICT_TITLE.search(title) and not _WHO_OR_WHEN.search(title)
            is_titled = is_titled and not (is_machine and None in meanings)
            if self._judge(words):
                ranks[i] = (is_machine, 0)
            elif is_titled and (len(words) > 1 or FALSE in meanings):
                ranks[i] = (is_machine, 1)
            elif is_titled and meanings == {TRUE}:
                ranks[i] = (is_machine, 2)  # nothing to ask, unless a machine says otherwise
        if all(rank[1] == 2 for rank in ranks.values()):
            return []
        return [i for i, rank in ranks.items() if rank == min(ranks.values())]

    def choices(self, words: set[str], label: str, negated: str) -> str:
        """What to give for a column of these words. `label` and `negated` are for --columns."""
        meanings = set(map(self._meanings.get, words))
        as_label, as_negation = self._advice(label), self._advice(negated)
        if words <= _NEGATIONS.keys() and TRUE not in meanings and not words & _ANSWERS.keys():
            return f"{as_negation} if a mark there means a false triple"
        if None in meanings:
            return f"{as_label} {self._words_option(words)} if it does"
        if words - {""} <= _ANSWERS.keys():
            return (
                f"{as_label} if true there marks a fact, or {as_negation} if it marks a false one"
            )
        return f"{as_label} if it does"


def _spaced(title: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", title).casefold()


def is_machines(title: str) -> bool:
    return bool(_MACHINE_TITLE.search(_spaced(title)))


def _parse(text: str) -> dict[str, int]:
    groups = zip(text.split(","), (TRUE, FALSE, UNLABELLED), strict=False)
    pairs = [(_word(word), label) for group, label in groups for word in group.split("/")]
    if text.count(",") not in (1, 2) or len(dict(pairs)) < len(pairs) or "" in dict(pairs):
        raise InputError(
            f"--label-words {text!r} must give different words for true, false and, optionally,"
            " unlabelled, such as right,wrong/bad,unsure."
        )
    return dict(pairs)
