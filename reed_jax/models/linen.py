"""Thin Flax Linen modules. They create the parameters; the pure functions do the rest."""

import flax.linen as nn
from jax import Array

from reed_jax.models.leaves import Leaf, Params, Weights, init_leaf, init_rest
from reed_jax.models.network import Network, all_representations, for_decoder
from reed_jax.models.ramp import Representations
from reed_jax.ops.layouts import pack_triples


def _create(module: nn.Module, network: Network, leaves: list[Leaf]) -> Params:
    """Declares the leaves in `params`, and the norms of their unread rows in `rest`."""
    for leaf in leaves:
        if leaf.compact:
            module.variable(
                "rest",
                leaf.name,
                lambda leaf: init_rest(module.make_rng("params"), leaf, network.owners[leaf.name]),
                leaf,
            )
    return {
        leaf.name: module.param(leaf.name, lambda key, leaf=leaf: init_leaf(key, leaf))
        for leaf in leaves
    }


class EncoderModule(nn.Module):
    """Maps a network to its final H and R."""

    @nn.compact
    def __call__(self, network: Network) -> Representations:
        architecture = network.architecture
        leaves = [leaf for leaf in architecture.leaves if leaf not in architecture.decoder.leaves]
        return all_representations(network, _create(self, network, leaves))[-1]


class DecoderModule(nn.Module):
    """Maps H, R and triples [n, 3] to scores [n, 2]."""

    @nn.compact
    def __call__(self, network: Network, final: Representations, triples: Array) -> Array:
        architecture = network.architecture
        params = _create(self, network, list(dict.fromkeys(architecture.decoder.leaves)))
        queries = pack_triples(triples, architecture.num_relations)
        return architecture.decoder.scores(params, for_decoder(architecture, final), queries)


class ReedModule(nn.Module):
    """Maps a network and triples [n, 3] to scores [n, 2]."""

    @nn.compact
    def __call__(self, network: Network, triples: Array) -> Array:
        final = EncoderModule(name="encoder")(network)
        return DecoderModule(name="decoder")(network, final, triples)

    @staticmethod
    def weights(variables: dict[str, dict[str, Params]]) -> Weights:
        """This module's variables as the pytree that the pure functions and the bounds take."""
        parts = (variables.get(collection, {}).values() for collection in Weights._fields)
        return Weights(*({k: v for part in each for k, v in part.items()} for each in parts))
