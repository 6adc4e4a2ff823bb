"""Trains a model, and the noise on each of its weights, to make the measured bound low."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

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
from reed_jax.evaluation.measured_bound import AFTER_A_LEARNED_PRIOR
from reed_jax.models.forward import all_representations, for_decoder
from reed_jax.models.leaves import Weights
from reed_jax.models.losses import signed
from reed_jax.models.model import Model, Posterior, Thresholds
from reed_jax.models.normalization import initial_weights
from reed_jax.models.own import TripleModel
from reed_jax.options.config import Config
from reed_jax.pytrees import Params
from reed_jax.records import Dataset, Labelled
from reed_jax.training.inputs import Batch, StaticOptions, TracedOptions, TrainingArrays
from reed_jax.training.loop import State
from reed_jax.training.objective import Examples, draw_examples
from reed_jax.training.queries import Gradient
from reed_jax.training.run import Run
from reed_jax.training.untrained import Untrained

_LOG_DEVIATION = ":log_deviation"  # ends the name of a leaf's second array in the trained state
_FIRST_DEVIATION = 0.3  # over the root mean square of the leaf's initial weights
_FIRST_KL_WEIGHT = 0.05
_WARM_UP = 0.4  # the share of the steps over which the KL's weight rises to 1
_SOFTNESS = (0.5, 0.1)  # at the first step and at the last
# After a learned prior few weights are left to move, and not far.
_SHARE_OF_EPOCHS, _SHARE_OF_RATE = 0.25, 0.5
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
    batch: Batch | Gradient,
    key: Array,
) -> Array:
    """The bound on the noisy model's unseen error, from one draw and one batch."""
    terms: NoisyTerms = arrays.extra
    network, counted = arrays.network, len(arrays.labels)
    params, budget = terms.draw(key, state)
    if isinstance(batch, Gradient):
        error = batch.at(params)
        return smooth_unseen_error_bound(error, budget, counted, counted + terms.num_unseen)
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
    frozen: Params  # the leaves that stay as a learned prior has them
    num_unseen: Array
    fixed_cost: Array
    kl_weight: Array
    softness: Array

    def draw(self, key: Array, state: Params) -> tuple[Params, Array]:
        means, deviations = _split(state)
        budget = self.kl_weight * smooth_kl(means, deviations, self.centre) + self.fixed_cost
        return self.frozen | with_noise(key, means, deviations), budget

    def soft_errors(self, margins: Array, examples: Examples) -> Array:
        return soft_verdicts(-signed(margins, examples.labels), self.softness)


class _NoisyRun(Run):
    """A run whose state has, beside each leaf, the logarithms of its weights' deviations."""

    def _start(
        self, arrays: TrainingArrays, weights: Weights | None
    ) -> tuple[TrainingArrays, State]:
        assert weights is not None
        starts = {k: x for k, x in weights.params.items() if k not in arrays.extra.frozen}
        state = dict(starts)
        for name, start in starts.items():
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


def _learned_prior(
    untrained: Untrained, aside: Labelled, is_generated: np.ndarray, devices: Any
) -> Weights:
    """Trains on the triples that are set aside. No other triple is in reach here."""
    if not aside.labels.any():
        raise InputError(
            "A learned prior needs facts that are set aside from a uniform split. Use `resplit` or "
            "--split uniform, and a --graph-share between 0 and 1."
        )
    needs_false = is_generated.any() or aside.labels.all()
    config = untrained.config.replace(
        loss="cross-entropy", negatives=int(needs_false), bound_prior="data-free"
    )
    examples = untrained._replace(config=config).examples(aside, is_generated, aside.triples)
    batches = min(config.batches, int(examples.labels.sum()))
    epochs = math.ceil(config.epochs * config.batches / batches)
    config = config.replace(batches=batches, epochs=epochs)
    return Run(untrained._replace(config=config), examples, devices=devices).finish().weights


def train_on_bound(
    dataset: Dataset,
    config: Config,
    *,
    model: TripleModel | None = None,
    graph: Literal["training", "pool"] = "training",
    delta: float = 0.05,
    devices: Sequence[jax.Device] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> NoisyModel:
    """Trains the weights, and a deviation for each, on the bound on the unseen error.

    Narrow models do best. The bound is the whole loss, so the config's loss, negatives, dropout,
    penalties and validation are not used, and the model's config says so. Nor is its normalization,
    unless its loss is "bound".

    Args:
        dataset: The data. Only its training triples' labels are read.
        config: The model, its seed, and the epochs, batches, learning rate and schedule.
        model: A `TripleModel`, as in `train`.
        graph: Where the messages pass. "training" is the first `config.graph_share` of the
            training facts, whose triples the bound then cannot count. "pool" is every triple, true
            or false, without its label.
        delta: The chance that the bound may be wrong.
        devices: RAMP on the query shares each batch among them.
        progress: Is told the steps taken and the most there are.
    """
    check_delta(delta)
    check_sizes(dataset.train.size, dataset.full.size)
    defaults = {name: getattr(Config, name) for name in _UNUSED}
    kept = {"loss": "bound"} if config.loss == "bound" else {"normalization": "none"}
    untrained = _untrained(dataset, config.replace(**defaults | kept), graph, model)
    centre = initial_weights(untrained.network, untrained.config)
    start = Model(*untrained, centre, Thresholds.zero(dataset.num_relations))
    sizes = count_triples(start, dataset).sizes
    aside, counted = (
        dataset.train.take(x) for x in np.split(np.arange(sizes.labelled), [sizes.set_aside])
    )
    of_aside, of_counted = np.split(dataset.generated_before_split[: sizes.labelled], [aside.size])
    if graph == "training":
        counted = untrained.examples(counted, of_counted, dataset.unseen.triples)

    learned: Params = {}
    config = untrained.config
    if config.bound_prior == "learned":
        centre = _learned_prior(untrained, aside, of_aside, devices)
        learned = centre.params
        config = config.replace(
            epochs=math.ceil(_SHARE_OF_EPOCHS * config.epochs),
            learning_rate=_SHARE_OF_RATE * config.learning_rate,
            normalization="none",
        )
    frozen = {name: x for name, x in learned.items() if name not in AFTER_A_LEARNED_PRIOR}
    noisy = {name: x for name, x in centre.params.items() if name not in frozen}
    numbers = (sizes.unseen, fixed_cost(noisy, sizes, delta), 1, 1)
    terms = _Terms(jax.device_put(noisy), frozen, *(jnp.asarray(x, float) for x in numbers))
    run = _NoisyRun(
        untrained._replace(config=config),
        counted,
        weights=centre,
        objective=noisy_objective,
        extra=terms,
        devices=devices,
    )
    while not run.done:
        run.arrays = run.arrays._replace(extra=_annealed(terms, run.step / run.steps))
        run.advance(pause_every=max(1, run.steps // 50))
        if progress is not None:
            progress(run.step, run.steps)
    trained = run.model()
    means, deviations = _split(trained.weights.params)
    at_mean = dataclasses.replace(
        trained,
        config=untrained.config,
        weights=Weights(frozen | means, trained.weights.rest),
        dataset=dataset,
        posterior=Posterior(means, deviations, learned, aside.digest),
    )
    return NoisyModel(at_mean, deviations)
