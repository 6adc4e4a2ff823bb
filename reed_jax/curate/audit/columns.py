"""The candidates' columns that an audit's judge reads, and the note that its verdicts carry."""

import numpy as np
import pandas as pd

from reed_jax.curate.judging.names import name_notes
from reed_jax.curate.judging.user_columns import used_columns
from reed_jax.data.triple_sets import name_rows
from reed_jax.errors import InputError
from reed_jax.io.triple_table import TripleTable
from reed_jax.records import Labelled, Vocabulary, among, rows_in


def pool_columns(
    candidates: TripleTable, use: str | None, pool: np.ndarray, vocabulary: Vocabulary
) -> pd.DataFrame | None:
    """The columns that `use` lists, from the first row of each triple of `pool`."""
    columns = used_columns(candidates, use)
    if columns is None:
        return None
    ids = candidates.ids(vocabulary)
    missing = pool[~among(pool, ids)]
    if len(missing):
        raise InputError(
            f"--use needs every labelled triple among the candidates, but {len(missing):,} are "
            f"not, such as {name_rows(vocabulary, missing[:1])[0]}. Give the whole file of "
            "candidates."
        )
    return columns.iloc[rows_in(pool, ids)].reset_index(drop=True)


def note_column(triples: np.ndarray, learned: Labelled) -> dict[str, np.ndarray]:
    """`note`, as `predict` has it, if any of `triples` has a name that none of `learned` does."""
    notes = name_notes(triples, learned.triples)
    return {"note": notes} if learned.size and (notes != "").any() else {}
