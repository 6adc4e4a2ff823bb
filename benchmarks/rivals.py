"""What a curator could write in an afternoon: counts or columns, and scikit-learn."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from reed_jax import Dataset


def counts(facts: np.ndarray, triples: np.ndarray, num_entities: int) -> np.ndarray:
    """The relation, degrees, how often each end has the relation, edges and common neighbours."""
    heads, relations, tails = triples.T
    width = max(facts[:, 1].max(), relations.max()) + 1

    def table(rows: int, columns: int, size: int) -> sparse.csr_array:
        cells = (facts[:, rows], facts[:, columns])
        return sparse.csr_array((np.ones(len(facts)), cells), (num_entities, size))

    edges, as_head, as_tail = table(0, 2, num_entities), table(0, 1, width), table(2, 1, width)
    neighbours, degrees = (edges + edges.T).sign(), (as_head + as_tail).sum(axis=1)
    common = (neighbours[heads] * neighbours[tails]).sum(axis=1)
    uses = (as_head[heads, relations], as_tail[tails, relations])
    joined = (edges[heads, tails], edges[tails, heads])
    return np.column_stack([relations, degrees[heads], degrees[tails], *uses, *joined, common])


def counts_and_trees(data: Dataset, seed: int) -> np.ndarray:
    """The test triples' log odds, by trees that learned from the validation labels."""
    valid, test = (
        counts(data.train.positives, part.triples, data.num_entities)
        for part in (data.valid, data.test)
    )
    trees = HistGradientBoostingClassifier(learning_rate=0.05, max_depth=6, random_state=seed)
    return trees.fit(valid, data.valid.labels).decision_function(test)


def regression(rows: pd.DataFrame, labelled: np.ndarray) -> np.ndarray:
    """Every row's log odds, from the relation, the names' prefixes and the columns."""
    prefixes = [rows[end].str.extract(r"^(\w+):")[0].rename(end) for end in ("head", "tail")]
    columns = rows.drop(columns=["head", "tail", "label"])
    numbers = np.log(columns.select_dtypes("number") + 0.01)
    texts = pd.concat([columns.select_dtypes(exclude="number"), *prefixes], axis=1)
    matrix = np.column_stack([numbers, pd.get_dummies(texts.loc[:, texts.nunique() < 300])])
    labels = rows["label"].to_numpy()[labelled]
    if labels.all():
        return np.zeros(len(rows))
    return LogisticRegression(max_iter=1000).fit(matrix[labelled], labels).decision_function(matrix)


def first_number_or_common_tail(rows: pd.DataFrame) -> np.ndarray:
    """Without labels: the first numeric column, or else the tail's share of the relation."""
    numbers = rows.select_dtypes("number")
    if not numbers.empty:
        return numbers.iloc[:, 0].to_numpy()
    sizes = (
        rows.groupby(keys)["head"].transform("size") for keys in (["relation", "tail"], "relation")
    )
    return np.divide(*sizes).to_numpy()
