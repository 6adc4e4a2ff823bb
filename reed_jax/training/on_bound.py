"""Trains a model, and the noise on each of its weights, to make the measured bound low."""

import dataclasses
import math
from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from reed_jax import ops
from reed_jax.bounds.measured_estimate import fixed_cost, smooth_kl, soft_verdicts, with_noise
from reed_jax.bounds.smooth_inversion import smooth_unseen_error_bound
from reed_jax.bounds.transductive import check_delta, check_sizes
from reed_jax.errors import InputError
from reed_jax.evaluation.assumptions import count_triples
from reed_jax.models.forward import all_representations, for_decoder
from reed_jax.models.leaves import Weights
from reed_jax.models.losses import signed
from reed_jax.models.model import Model, Thresholds
from reed_jax.models.normalization import initial_weights
from reed_jax.models.own import TripleModel
from reed_jax.options.config import Config
from reed_jax.pytrees import Params
from reed_jax.records import Dataset
from reed_jax.training.inputs import Batch, StaticOptions, TracedOptions, TrainingArrays
from reed_jax.training.loop import State
from reed_jax.training.objective import Examples, draw_examples
from reed_jax.training.run import Run
from reed_jax.training.untrained import Untrained

_LOG_DEVIATION = ":log_deviation"  # ends the name of a leaf's second array in the trained state
_FIRST_DEVIATION = 0.3  # over the root mean square of the leaf's initial weights
_FIRST_KL_WEIGHT = 0.05
_WARM_UP = 0.4  # the share of the steps over which the KL's weight rises to 1
_SOFTNESS = (0.5, 0.1)  # at the first step and at the last
# The bound is the whole loss, so these options of a config have no part in it.
_UNUSED = (
    *("loss", "negatives", "dropout", "weight_decay", "cubic_penalty", "bound_penalty"),
    *("rivals", "neighbours", "patience", "thresholds", "updates"),
)


class NoisyModel(NamedTuple):
    """What `train_on_bound` returns. Pass both parts to `measured_bound`.

    Attributes:
        model: The model at the mean of the noise.
        deviations: The noise's standard deviation for each weight, by leaf.
    """

    model: Model
    deviations: Params


class NoisyTerms(Protocol):
    """What `noisy_objective` needs of a posterior. It is a pytree, and a run's `extra`."""

    @property
    def num_unseen(self) -> Array: ...

    def draw(self, key: Array, state: Params) -> tuple[Params, Array]:
        """One network from the posterior that `state` describes, and the bound's budget."""

    def soft_errors(self, margins: Array, examples: Examples) -> Array:
        """Near 1 for each triple that is wrong, and near 0 for each that is right."""


def noisy_objective(
    state: Params,
    static: StaticOptions,
    arrays: TrainingArrays,
    traced: TracedOptions,
    batch: Batch,
    key: Array,
) -> Array:
    """The bound on the noisy model's unseen error, from one draw and one batch."""
    terms: NoisyTerms = arrays.extra
    network, counted = arrays.network, len(arrays.labels)
    params, budget = terms.draw(key, state)
    encoded = for_decoder(network, all_representations(network, params, arrays.layout)[-1])
    examples = draw_examples(static, arrays, traced, batch, key)
    queries = arrays.queries or ops.Queries.of(examples.triples)
    margins = network.architecture.decoder.margins(params, encoded, queries)
    error = jnp.sum(terms.soft_errors(margins, examples) * examples.weights)
    return smooth_unseen_error_bound(error, budget, counted, counted + terms.num_unseen)


def _split(state: Params) -> tuple[Params, Params]:
    means = {name: x for name, x in state.items() if not name.endswith(_LOG_DEVIATION)}
    return means, {name: jnp.exp(state[name + _LOG_DEVIATION]) for name in means}


class _Terms(NamedTuple):
    """The measured bound's posterior, whose state has each weight and its deviation."""

    centre: Params
    num_unseen: Array
    fixed_cost: Array
    kl_weight: Array
    softness: Array

    def draw(self, key: Array, state: Params) -> tuple[Params, Array]:
        means, deviations = _split(state)
        budget = self.kl_weight * smooth_kl(means, deviations, self.centre) + self.fixed_cost
        return with_noise(key, means, deviations), budget

    def soft_errors(self, margins: Array, examples: Examples) -> Array:
        return soft_verdicts(-signed(margins, examples.labels), self.softness)


class _NoisyRun(Run):
    """A run whose state has, beside each leaf, the logarithms of its weights' deviations."""

    def _start(
        self, arrays: TrainingArrays, weights: Weights | None
    ) -> tuple[TrainingArrays, State]:
        assert weights is not None
        state = dict(weights.params)
        for name, start in weights.params.items():
            size = max(float(np.sqrt(np.mean(np.square(start)))), 1e-3)
            state[name + _LOG_DEVIATION] = jnp.full(start.shape, math.log(_FIRST_DEVIATION * size))
        return super()._start(arrays, Weights(state, weights.rest))


def _annealed(terms: _Terms, progress: float) -> _Terms:
    """At its full weight from the start, the KL would hold the model at a coin's error of 1/2."""
    kl_weight = _FIRST_KL_WEIGHT ** max(0.0, 1 - progress / _WARM_UP)
    softness = _SOFTNESS[0] ** (1 - progress) * _SOFTNESS[1] ** progress
    return terms._replace(kl_weight=jnp.asarray(kl_weight), softness=jnp.asarray(softness))


def _untrained(
    dataset: Dataset, config: Config, graph: str, model: TripleModel | None
) -> Untrained:
    if graph == "training":
        return Untrained.of(dataset, config, model)
    if graph != "pool":
        raise InputError(f"`graph` must be 'training' or 'pool', but is {graph!r}.")
    pool = np.unique(dataset.full.triples, axis=0)
    features = (dataset.entity_features, dataset.relation_features)
    return Untrained.build(
        config.replace(graph_share=1.0), dataset.vocabulary, pool, *features, model
    )


def train_on_bound(
    dataset: Dataset,
    config: Config,
    *,
    model: TripleModel | None = None,
    graph: Literal["training", "pool"] = "training",
    delta: float = 0.05,
    progress: Callable[[int, int], None] | None = None,
) -> NoisyModel:
    """Trains the weights, and a deviation for each, on the bound on the unseen error.

    Narrow models do best. The bound is the whole loss, so the config's loss, negatives, dropout,
    penalties, normalization and validation are not used, and the model's config says so.

    Args:
        dataset: The data. Only its training triples' labels are read.
        config: The model, its seed, and the epochs, batches, learning rate and schedule.
        model: A `TripleModel`, as in `train`.
        graph: Where the messages pass. "training" is the first `config.graph_share` of the
            training facts, whose triples the bound then cannot count. "pool" is every triple, true
            or false, without its label.
        delta: The chance that the bound may be wrong.
        progress: Is told the steps taken and the most there are.
    """
    check_delta(delta)
    check_sizes(dataset.train.size, dataset.full.size)
    defaults = {name: getattr(Config, name) for name in _UNUSED}
    untrained = _untrained(dataset, config.replace(normalization="none", **defaults), graph, model)
    centre = initial_weights(untrained.network, untrained.config)
    start = Model(*untrained, centre, Thresholds.zero(dataset.num_relations))
    sizes = count_triples(start, dataset).sizes
    numbers = (sizes.unseen, fixed_cost(centre.params, sizes, delta), 1, 1)
    terms = _Terms(jax.device_put(centre.params), *(jnp.asarray(x, float) for x in numbers))
    counted = dataset.train.take(slice(sizes.set_aside, None))
    if graph == "training":
        is_generated = dataset.generated_before_split[sizes.set_aside : sizes.labelled]
        counted = untrained.examples(counted, is_generated, dataset.unseen.triples)
    run = _NoisyRun(untrained, counted, weights=centre, objective=noisy_objective, extra=terms)
    while not run.done:
        run.arrays = run.arrays._replace(extra=_annealed(terms, run.step / run.steps))
        run.advance(pause_every=max(1, run.steps // 50))
        if progress is not None:
            progress(run.step, run.steps)
    trained = run.model()
    means, deviations = _split(trained.weights.params)
    weights = Weights(means, trained.weights.rest)
    return NoisyModel(dataclasses.replace(trained, weights=weights, dataset=dataset), deviations)
