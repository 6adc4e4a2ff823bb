"""What a new matrix family, encoder, decoder or aggregator is built from. See docs/methods.md."""

from reed_jax.models.decoders import Distance, FreeForm, TripleRows
from reed_jax.models.family import Bound, Family
from reed_jax.models.leaves import Leaf
from reed_jax.models.matrices import Dense, Diagonal, Identity, Shared
from reed_jax.models.methods import register_aggregator, register_decoder, register_encoder
from reed_jax.models.ramp import Layer
from reed_jax.models.spaces import Space

__all__ = [
    "Bound",
    "Dense",
    "Diagonal",
    "Distance",
    "Family",
    "FreeForm",
    "Identity",
    "Layer",
    "Leaf",
    "Shared",
    "Space",
    "TripleRows",
    "register_aggregator",
    "register_decoder",
    "register_encoder",
]
