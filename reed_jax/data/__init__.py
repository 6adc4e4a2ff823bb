"""Triples on the host: records, readers, negatives, splits and named data sets."""

from reed_jax.data.datasets import load_dataset
from reed_jax.data.inspection import inspect
from reed_jax.data.known_datasets import KNOWN_NAMES, known_name
from reed_jax.data.merging import Distinct, distinct
from reed_jax.data.negatives import sample_negatives
from reed_jax.data.sources import read_triples
from reed_jax.data.splits import resplit
from reed_jax.io.triple_table import FALSE, TRUE, UNLABELLED, Reading, TripleTable
from reed_jax.io.writing import check_target, write_table
from reed_jax.options.data import ReadOptions, SplitOptions
from reed_jax.records import Dataset, Labelled, Vocabulary, triple_keys

__all__ = [
    "FALSE",
    "KNOWN_NAMES",
    "TRUE",
    "UNLABELLED",
    "Dataset",
    "Distinct",
    "Labelled",
    "ReadOptions",
    "Reading",
    "SplitOptions",
    "TripleTable",
    "Vocabulary",
    "check_target",
    "distinct",
    "inspect",
    "known_name",
    "load_dataset",
    "read_triples",
    "resplit",
    "sample_negatives",
    "triple_keys",
    "write_table",
]
