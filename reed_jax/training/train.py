"""Trains a model on a data set of ids."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import optax

from reed_jax.errors import InputError
from reed_jax.evaluation.measured_bound import measured_bound
from reed_jax.models.leaves import Weights
from reed_jax.models.model import Model
from reed_jax.models.normalization import NormalizationState
from reed_jax.models.own import TripleModel
from reed_jax.models.scorer import Scorer
from reed_jax.options.config import Config
from reed_jax.records import Dataset
from reed_jax.training.cost import Cost, check_memory, estimate_cost
from reed_jax.training.inputs import Loss, Overrides, Penalty
from reed_jax.training.on_bound import train_on_bound
from reed_jax.training.run import Run
from reed_jax.training.sharding import ShardedRun
from reed_jax.training.untrained import Untrained, updating_all

_DRAWS = 4  # noisy networks, of which training on the bound keeps the best


def start_run(
    dataset: Dataset,
    config: Config,
    devices: Sequence[jax.Device] | None = None,
    *,
    weights: Any = None,
    overrides: Overrides | None = None,
    model: TripleModel | None = None,
) -> Run:
    """The run that `train` finishes.

    The bound penalty covers the unseen triples' scores, so it is shown them, without labels.
    Otherwise training knows nothing of the test triples.
    """
    is_sharded = devices is not None and len(devices) > 1
    if is_sharded:
        config = updating_all(config, "the model is sharded")
    if overrides is not None and (overrides.optimizer or overrides.penalty):
        config = updating_all(config, "your optimizer or penalty may need them all")
    untrained = Untrained.of(dataset, config, model)
    generated = dataset.generated if untrained.config.on_query else dataset.generated_before_split
    is_generated = generated[: dataset.train.size]
    # A hold-out bound needs the validation triples to be treated as the test triples are.
    known = dataset.valid.triples[: 0 if untrained.config.on_query else None]
    examples = untrained.examples(dataset.train, is_generated, known)
    data = (untrained, examples, dataset.valid)
    if untrained.network.architecture.query:
        return Run(*data, weights=weights, overrides=overrides, devices=devices)
    if devices is not None and is_sharded:
        return ShardedRun(*data, devices, weights=weights, overrides=overrides)
    pool = np.unique(dataset.unseen.triples, axis=0) if config.bound_penalty else None
    return Run(*data, pool=pool, weights=weights, overrides=overrides)


def _check_optimizer(optimizer: Any, config: Config) -> None:
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise InputError(
            f"`optimizer` must be an Optax optimizer, such as optax.adam(1e-3), but is {optimizer}."
        )
    if config.weight_decay or config.schedule != "constant":
        raise InputError(
            "`optimizer` replaces the config's learning rate, schedule and weight decay. Give them "
            "to the optimizer, and use config.replace(schedule='constant', weight_decay=0)."
        )


def _afresh(optimizer: Any, loss: Loss | None, penalty: Penalty | None) -> Overrides:
    """Wraps each part anew, so that it is traced again: what it closes over may have changed."""
    if optimizer is not None:
        init, update = optax.with_extra_args_support(optimizer)
        optimizer = optax.GradientTransformationExtraArgs(init, functools.partial(update))
    return Overrides(
        optimizer,
        None if loss is None else functools.partial(loss),
        None if penalty is None else functools.partial(penalty),
    )


def _check_normalizes_once(run: Run) -> None:
    """Otherwise the unread rows' norms would be in two places, and the model's would be stale."""
    parts = jax.tree.leaves(
        run.state.optimizer, is_leaf=lambda x: isinstance(x, NormalizationState)
    )
    if run.state.rest and any(isinstance(part, NormalizationState) for part in parts):
        raise InputError(
            "Leave `normalize_weights` out of `optimizer`, and set `normalization` and `norm` in "
            "the config."
        )


def _check_searches_no_line(run: Run) -> None:
    searches = (optax.ScaleByZoomLinesearchState, optax.ScaleByBacktrackingLinesearchState)
    parts = jax.tree.leaves(run.state.optimizer, is_leaf=lambda x: isinstance(x, searches))
    if run.config.on_query and any(isinstance(part, searches) for part in parts):
        raise InputError(
            "A step of RAMP on the query knows its loss at one point only. Use an optimizer "
            "without a line search, such as optax.adam."
        )


def _says_stop(answer: Any) -> bool:
    """Only a truth value stops a run, since a lambda returns whatever it made, such as a plot."""
    is_truth_value = isinstance(answer, bool) or getattr(answer, "dtype", None) == np.bool_
    return is_truth_value and bool(answer)


def train(
    dataset: Dataset,
    config: Config,
    *,
    model: TripleModel | None = None,
    devices: Sequence[jax.Device] | None = None,
    progress: Callable[[int, int], None] | None = None,
    optimizer: optax.GradientTransformation | None = None,
    loss: Loss | None = None,
    penalty: Penalty | None = None,
    weights: Any = None,
    callback: Callable[[int, float, Weights], bool | None] | None = None,
    callback_every: int = 1,
) -> Model:
    """Trains what `config` says, with any of its parts replaced by your own.

    - `model`: a `TripleModel`, in place of the encoder and decoder that the config names. The
      config's dropout, cubic penalty and weight normalization then have no part.
    - `devices`: with several, of one process or many, the model is sharded over them.
    - `progress` is told the steps taken and the most there are.
    - `optimizer`: any of Optax's, in place of Adam. `config.normalization` still follows each step.
    - `loss` maps margins [n] and labels [n], 1.0 for true and 0.0 for false, to each triple's loss,
      as `optax.sigmoid_binary_cross_entropy` does. It also serves fresh negatives.
    - `penalty` maps the network and the `Weights` to a number that is added to the loss.
    - `weights`: where to start, as in `find_weights`, for `network_for(dataset, config)`.
    - `callback` is called after every `callback_every` steps, and after the last, with the number
      of steps taken, the loss before the last of them, and the `Weights`. Returning True stops the
      run.

    With `config.loss` "bound" it calls `train_on_bound`, and returns the best of a few noisy draws.

    Raises `DivergedError` if the loss or a weight stops being finite.
    """
    if config.loss == "bound":
        if any(part is not None for part in (optimizer, loss, penalty, weights, callback)):
            raise InputError(
                "With loss='bound' the library keeps the whole run, so that its bound holds. Leave "
                "out `optimizer`, `loss`, `penalty`, `weights` and `callback`."
            )
        noisy = train_on_bound(dataset, config, model=model, devices=devices, progress=progress)
        return measured_bound(noisy.model, draws=_DRAWS).drawn
    if optimizer is not None:
        _check_optimizer(optimizer, config)
    if not isinstance(callback_every, int | np.integer) or callback_every < 1:
        raise InputError(f"`callback_every` must be 1 step or more, but is {callback_every!r}.")
    overrides = _afresh(optimizer, loss, penalty)
    run = start_run(dataset, config, devices, weights=weights, overrides=overrides, model=model)
    _check_normalizes_once(run)
    _check_searches_no_line(run)
    if model is not None:  # refuses a model that cannot be scored now, and not after training
        Scorer(run.untrained.network, run.current_weights())
    while not run.done:
        run.advance(pause_every=None if callback is None else callback_every)
        if progress is not None:
            progress(run.step, run.steps)
        if callback is not None and (run.step % callback_every == 0 or run.done):
            answer = callback(run.step, run.last_loss, run.current_weights())
            if _says_stop(answer):
                break
    return dataclasses.replace(run.model(), dataset=dataset)


def check_job(dataset: Dataset, config: Config) -> Cost:
    """Estimates a job's memory and time, or raises `InputError` if the job cannot run."""
    untrained = Untrained.of(dataset, config)
    check_memory(untrained.network, untrained.config, dataset.train)
    return estimate_cost(untrained.network, untrained.config, dataset.train)
