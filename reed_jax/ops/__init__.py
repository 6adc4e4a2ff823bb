"""The three sparse operations that every model is written in.

    project      multiplies rows by their relation's matrix
    propagate    sums weighted messages at their receivers
    pair         compares two rows for each triple: `dots` and `squared_distances`

`plain` has each in a few lines, and is the oracle for `tuned`, which the models call.
"""

from reed_jax.ops.layouts import LazyRows, Pairs, Queries, take
from reed_jax.ops.plain import EdgeList
from reed_jax.ops.tuned import dots, project, propagate, squared_distances

__all__ = [
    "EdgeList",
    "LazyRows",
    "Pairs",
    "Queries",
    "dots",
    "project",
    "propagate",
    "squared_distances",
    "take",
]
