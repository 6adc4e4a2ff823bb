"""The measured bound of a trained model. See docs/proofs.md."""

import dataclasses
import functools
import math
import textwrap
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from reed_jax.backends import QUICK_COMPILATION, in_float64, widened
from reed_jax.bounds import measured
from reed_jax.bounds.measured import ErrorBounds
from reed_jax.bounds.noise import (
    Arrays,
    Problem,
    choose_deviations,
    draw_network,
    fit_gaussians,
    in_float64_arrays,
    measure_noise,
)
from reed_jax.bounds.transductive import check_delta, check_sizes
from reed_jax.certificates.split import private_generator
from reed_jax.certificates.wording import confidence, percent
from reed_jax.data.negatives import sample_negatives
from reed_jax.data.splits import generator
from reed_jax.errors import InputError
from reed_jax.evaluation.assumptions import count_triples
from reed_jax.graphs import Layout, lay_out
from reed_jax.models.forward import all_representations, checked, for_decoder
from reed_jax.models.leaves import Weights
from reed_jax.models.losses import margin_errors
from reed_jax.models.model import Model, Posterior, Thresholds, data_of
from reed_jax.models.network import Network, find_weights
from reed_jax.models.normalization import initial_weights
from reed_jax.models.scorer import EDGE_CHUNK, frontier_margins
from reed_jax.ops.layouts import Queries, lay_out_triples
from reed_jax.pytrees import Params
from reed_jax.records import Dataset, Labelled

AFTER_A_LEARNED_PRIOR = ("counts",)  # the leaves that have noise. The others are the prior's.
_FAIR_FACTS, _FAIR_DEVIATIONS = 3000, 3
_OTHER_TRIPLES = "The prior was learned from other triples than those that this split sets aside."
_OTHER_CENTRE = (
    "The prior's centre is not the one that the library drew, so it may have seen the data. Leave "
    "`centre` out, and start a loop of your own from `initial_weights`."
)


class FairError(NamedTuple):
    error: float
    floor: float  # the error, and what chance could hide. No bound is given below it.


def _row(name: str, bounds: ErrorBounds) -> str:
    overall, unseen = (percent(Fraction(f"{x:.10f}"), up=True) for x in bounds)
    return f"  {name:<30}{overall:>12}{unseen:>9}"


@dataclasses.dataclass(frozen=True, eq=False)
class MeasuredBound:
    """Upper bounds on error rates, which all hold together with probability 1 - `delta`.

    They are for the scores themselves, without fitted thresholds. `weights`, `noisy`, `best_draw`
    and `memoriser` each have `overall`, the bound on all triples, and `unseen`.

    Attributes:
        bound: On the model's error over all triples: `noisy_error` + `disagreement` + a gap that
            grows as the root of `kl`. It is never capped, so it compares models.
        weights: For the model itself.
        noisy: For the model that adds fresh noise to its weights for each verdict.
        best_draw: For `drawn`.
        memoriser: What holds trivially for any model that gets its training triples right.
        drawn: The noisy network whose bound on the unseen triples is lowest, as a model.
        kl: How far the noisy weights are from the prior, in nats.
        noisy_error: The mean training error of the noisy networks.
        disagreement: The share of all triples on which a noisy network and the model differ.
        majority_error: The training error of always giving the commoner label.
        deviations: The noise's standard deviation in each leaf.
        num_counted: The training triples that were counted; the rest built the message graph.
        draws: The number of noisy networks.
        delta: The chance that any of the bounds is wrong.
        caveats: The assumptions that are not known to hold.
    """

    bound: float
    weights: ErrorBounds
    noisy: ErrorBounds
    best_draw: ErrorBounds
    memoriser: ErrorBounds
    drawn: Model = dataclasses.field(repr=False)
    kl: float
    noisy_error: float
    disagreement: float
    majority_error: float
    deviations: Arrays = dataclasses.field(repr=False)
    num_counted: int
    draws: int
    delta: float
    caveats: tuple[str, ...]

    @property
    def is_guarantee(self) -> bool:
        """Whether the split, the graph, the features and the prior are as the theorem assumes."""
        return not self.caveats

    def explain(self) -> str:
        """The bounds as a table, beside the trivial ones."""
        level = confidence(self.delta)
        opening = f"With {level} confidence, the error rates are at most:"
        if self.caveats:
            opening = (
                f"This is not a guarantee. {' '.join(self.caveats)} If the assumptions held, "
                f"then with {level} confidence the error rates would be at most:"
            )
        total = math.ceil(1000 * self.bound) / 1000
        closing = (
            f"Always giving the commoner label errs on {self.majority_error:.1%} of the training "
            "triples: only an unseen bound below that shows that something was learned. The sum "
            f"that compares models is {total:.3f}, from a noisy error of "
            f"{self.noisy_error:.3f}, a disagreement of {self.disagreement:.3f}, and a KL of "
            f"{self.kl:,.0f} on {self.num_counted:,} triples. Fitted thresholds are not covered."
        )
        table = [
            f"  {'':<30}{'all triples':>12}{'unseen':>9}",
            _row("this model", self.weights),
            _row("with noise on its weights", self.noisy),
            _row(f"the best of {self.draws:,} noisy draws", self.best_draw),
            _row("any model that only memorises", self.memoriser),
        ]
        return "\n".join([textwrap.fill(opening, 100), *table, textwrap.fill(closing, 100)])


def _with_params(model: Model, params: Mapping[str, Any]) -> Model:
    """Rounding to the model's own precision is part of the fixed map from weights to verdicts."""
    own = model.weights
    with np.errstate(over="ignore"):
        rounded = {k: params.get(k, like).astype(like.dtype) for k, like in own.params.items()}
    thresholds = Thresholds.zero(len(model.vocabulary.relations))
    return dataclasses.replace(model, weights=Weights(rounded, own.rest), thresholds=thresholds)


@functools.partial(jax.jit, compiler_options=QUICK_COMPILATION)
def _laid_out_margins(network: Network, params: Params, layout: Layout, pool: Queries) -> Array:
    encoded = for_decoder(network, all_representations(network, params, layout)[-1])
    return network.architecture.decoder.margins(params, encoded, pool)


def _pool_margins(network: Network, pool: np.ndarray) -> Callable[[Model], np.ndarray]:
    """`model.margins(pool)` for many models on one network. A small pool is laid out once."""
    if network.architecture.query:
        of_params = frontier_margins(network, pool)
        return lambda model: of_params(model.weights.params)
    if network.architecture.own or max(len(pool), len(network.graph.senders)) > EDGE_CHUNK:
        return lambda model: model.margins(pool)
    with in_float64():
        wide = jax.device_put(widened(checked(network)))
        layouts = lay_out(wide, "tiles"), lay_out_triples(pool, "tiles")

    def margins(model: Model) -> np.ndarray:
        with in_float64():
            return np.asarray(_laid_out_margins(wide, widened(model.weights.params), *layouts))

    return margins


def _centre(model: Model, given: Any) -> tuple[Arrays, bool]:
    """The prior's centre, and whether it is the one that the library draws from the seed."""
    drawn = in_float64_arrays(
        initial_weights(model.network, model.config).params, "initial weights"
    )
    if given is None:
        return drawn, True
    centre = in_float64_arrays(find_weights(model.network, given).params, "values of `centre`")
    return centre, all(np.array_equal(centre[name], drawn[name]) for name in drawn)


def _same(these: Mapping[str, Any], those: Mapping[str, Any]) -> bool:
    return all(np.array_equal(array, those[name]) for name, array in these.items())


def _own_posterior(model: Model) -> Posterior | None:
    """The posterior that the model holds, unless its weights have been changed since."""
    own, params = model.posterior, model.weights.params
    if own is None:
        return None
    frozen = {name: x for name, x in own.centre.items() if name not in AFTER_A_LEARNED_PRIOR}
    return own if _same(frozen, params) and (own.draws or _same(own.means, params)) else None


def _problem(model: Model, dataset: Dataset, centre: Arrays, sizes: measured.Sizes) -> Problem:
    """The pool is scored in sorted order, so that not even rounding depends on the split."""
    pool = dataset.full.triples
    order = np.lexsort(pool.T[::-1])
    in_order, places = pool[order], np.argsort(order)
    margins = _pool_margins(model.network, in_order)
    return Problem(
        margins=lambda params: margins(_with_params(model, params))[places],
        weights=in_float64_arrays({k: model.weights.params[k] for k in centre}, "weights"),
        centre=centre,
        labels=dataset.train.labels,
        sizes=sizes,
    )


def fair_errors(model: Model, dataset: Dataset, part: Labelled) -> Callable[[Any], FairError]:
    """Maps weights of RAMP on the query to their error on `part`, with new false triples.

    A false triple that was made from a fact before the split shares an end with that fact, which
    may be in the graph. A model can tell it by that, even on noise. The new ones are made from the
    facts of `part`, and count for as much as its own false triples do.
    """
    facts, true_share = part.positives[:_FAIR_FACTS], float(part.labels.mean())
    if not (model.config.on_query and 0 < true_share < 1):
        return lambda params: FairError(0.0, 0.0)
    how = (dataset.num_entities, dataset.num_relations, generator(0, "fair negatives"))
    triples = np.concatenate([facts, sample_negatives(facts, *how, known=dataset.full.triples)])
    labels, margins = np.arange(len(triples)) < len(facts), frontier_margins(model.network, triples)
    weights = np.where(labels, true_share / labels.sum(), (1 - true_share) / (~labels).sum())

    def of(params: Any) -> FairError:
        error = float(weights @ margin_errors(margins(_with_params(model, params).params), labels))
        deviation = math.sqrt(max(0.0, error * (1 - error)) * (weights @ weights))
        return FairError(error, min(1.0, error + _FAIR_DEVIATIONS * deviation))

    return of


def _raised(bounds: ErrorBounds, floor: float) -> ErrorBounds:
    return ErrorBounds(max(bounds.overall, floor), max(bounds.unseen, floor))


def _check_whole(name: str, value: Any, least: int) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"`{name}` must be a whole number of at least {least}, but is {value!r}.")


def measured_bound(
    model: Model,
    dataset: Dataset | None = None,
    *,
    delta: float = 0.05,
    draws: int = 100,
    deviations: float | Mapping[str, Any] | None = None,
    centre: Any = None,
    graph_is_fixed: bool = False,
    seed: int = 0,
) -> MeasuredBound:
    """Bounds a model's error by measuring what noise on its weights does. Any method will do.

    No label outside `dataset.train` is used. The config, its seed and these arguments must be
    chosen without looking at this split's results; to keep the best of k tries, use delta / k.

    Args:
        model: A trained model.
        dataset: The data that it was trained on; by default its own.
        delta: The chance that a bound may be wrong.
        draws: How many noisy networks to run on the pool. Only `noisy` gains much from more. For a
            model that is itself such a draw, its own draws are made again.
        deviations: Of the noise: one number, or for each leaf a number or an array of its shape.
            They may depend on the data. By default they are those that the model was trained
            or drawn with, or else a search picks one for each leaf.
        centre: The weights around which the prior lies: by default `initial_weights`. With any
            others the result is no guarantee.
        graph_is_fixed: Your word that the network's own graph, edge weights and features were
            fixed before the split. It is not taken for a graph that favours the training triples.
            By default the triples that built the graph are set aside.
        seed: Of the noise.
    """
    check_delta(delta)
    _check_whole("draws", draws, 1)
    _check_whole("seed", seed, 0)
    dataset = data_of(model, dataset)
    check_sizes(dataset.train.size, dataset.full.size)
    sizes, log_graphs, caveats = count_triples(model, dataset, graph_is_fixed)
    given, own = model, _own_posterior(model) if centre is None else None
    is_a_draw = False
    asked: Any = {"delta": delta, "draws": draws, "graph_is_fixed": graph_is_fixed, "seed": seed}
    if own and deviations is None:
        deviations, is_a_draw = own.deviations, own.draws > 0
        if is_a_draw:
            model, draws, seed = _with_params(model, own.means), own.draws, own.seed
    learned, learned_from = (own.centre, own.learned_from) if own else ({}, "")
    if learned:
        centre = in_float64_arrays({k: learned[k] for k in AFTER_A_LEARNED_PRIOR}, "weights")
        is_known = learned_from == dataset.train.take(slice(sizes.set_aside)).digest
        caveats += () if is_known else (_OTHER_TRIPLES,)
    else:
        centre, is_known = _centre(model, centre)
        caveats += () if is_known else (_OTHER_CENTRE,)
    problem = dataclasses.replace(_problem(model, dataset, centre, sizes), log_graphs=log_graphs)
    clean = problem.margins(problem.weights)

    if deviations is None:
        rng = np.random.default_rng([seed, model.config.seed])
        deviations = choose_deviations(problem, clean, delta, rng)
    gaussians = fit_gaussians(problem.weights, deviations, problem.centre)
    # The noise depends on the posterior's own bytes, so nothing can have been fitted to it.
    posterior = (array for leaf in gaussians.values() for array in (leaf.mean, leaf.deviation))
    stream = private_generator(seed, dataset.train.triples, *posterior)
    seeds = stream.integers(2**63, size=draws).tolist()
    seen = measure_noise(problem, clean, gaussians, seeds)

    fair = fair_errors(model, dataset, dataset.train.take(slice(sizes.set_aside, None)))
    floors = [0.0] * draws
    if model.config.on_query:
        floors = [fair(draw_network(gaussians, x)[0]).floor for x in seeds]
    of_draws = [_raised(measured.draw_bounds(seen, i, delta), floors[i]) for i in range(draws)]
    best = min(range(draws), key=lambda index: of_draws[index][::-1])
    drawn = _with_params(model, draw_network(gaussians, seeds[best])[0])
    taus: Any = {name: leaf.deviation for name, leaf in gaussians.items()}
    means = {name: model.weights.params[name] for name in gaussians}
    drawn = dataclasses.replace(
        drawn, posterior=Posterior(means, taus, learned, learned_from, draws, seed)
    )
    floor = fair(given.weights.params).floor
    of_model = _raised(measured.weights_bounds(seen, delta), floor)
    if is_a_draw:
        networks = (_with_params(model, draw_network(gaussians, x)[0]).weights for x in seeds)
        found = [i for i, x in enumerate(networks) if _same(x.params, given.weights.params)]
        if not found:  # it was drawn for other data, or has been changed
            plain = dataclasses.replace(given, posterior=None)
            return measured_bound(plain, dataset, **asked)
        of_model = of_draws[found[0]]
    true_share = float(dataset.train.labels.mean())
    return MeasuredBound(
        bound=of_model.overall if is_a_draw else max(measured.additive_bound(seen, delta), floor),
        weights=of_model,
        noisy=_raised(measured.noisy_bounds(seen, delta), float(np.mean(floors))),
        best_draw=of_draws[best],
        memoriser=ErrorBounds(sizes.unseen / sizes.pool, 1.0),
        drawn=dataclasses.replace(drawn, weights=jax.device_put(drawn.weights), dataset=dataset),
        kl=seen.kl,
        noisy_error=float(seen.training_errors.mean()),
        disagreement=float(np.mean(1 - seen.agreements)),
        majority_error=min(true_share, 1 - true_share),
        deviations={name: leaf.deviation for name, leaf in gaussians.items()},
        num_counted=sizes.counted,
        draws=draws,
        delta=delta,
        caveats=caveats,
    )
