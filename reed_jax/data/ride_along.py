"""Takes a source's other columns to the rows of an audit: its sheet and its verdicts."""

import numpy as np
import pandas as pd

from reed_jax.io.headers import word_of
from reed_jax.io.triple_table import ROLES, TripleTable, with_extras
from reed_jax.records import Vocabulary, rows_in


def with_evidence(
    frame: pd.DataFrame, triples: np.ndarray, vocabulary: Vocabulary, candidates: TripleTable
) -> pd.DataFrame:
    """`frame`, whose rows are `triples`, and the other columns of each one's first candidate.

    The candidates' own labels stay behind, so that they sway no labeller. A column that a reader
    would take for labels, a negation or a split becomes input_NAME.
    """
    own_labels = {reading.how.get("unread_labels") for reading in candidates.readings}
    names = [name for name in candidates.extras if name not in own_labels]
    if not names:
        return frame
    rows = rows_in(triples, candidates.ids(vocabulary))
    extras = {}
    for name in names:
        word, title = word_of(name), name
        while title in extras or (title == name and word and word.role not in ROLES):
            title = f"input_{title}"
        extras[title] = candidates.extras[name].take(rows)
    return with_extras(frame, extras)
