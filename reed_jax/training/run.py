"""One training run on the host: it feeds the compiled loop, checks it and stops it."""

import dataclasses
import functools
import itertools
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from reed_jax.backends import QUICK_COMPILATION, current_device, placed
from reed_jax.errors import DivergedError, InputError
from reed_jax.evaluation.thresholds import fit_thresholds
from reed_jax.evaluation.validation import check_validation, validation_metric
from reed_jax.models.architecture import Architecture
from reed_jax.models.leaves import Weights
from reed_jax.models.model import History, Model, Thresholds
from reed_jax.models.network import find_weights
from reed_jax.models.scorer import Scorer
from reed_jax.records import Labelled
from reed_jax.training import active
from reed_jax.training.cost import check_memory, estimate_cost
from reed_jax.training.inputs import (
    Overrides,
    StaticOptions,
    TracedOptions,
    TrainingArrays,
    batch_stream,
    training_arrays,
)
from reed_jax.training.loop import (
    MAX_STEPS,
    Objective,
    State,
    compiled_steps,
    next_batches,
    starting_state,
    step_key,
)
from reed_jax.training.objective import batch_loss
from reed_jax.training.queries import QueryGradients, query_objective
from reed_jax.training.untrained import Untrained

_WORTH_AUTOTUNING = 20_000  # seconds on two CPU cores, which are about three minutes on an H100

_copied = jax.jit(lambda tree: jax.tree.map(jnp.copy, tree))


@jax.jit
def _drawn(terms: Any, traced: TracedOptions, state: State) -> Any:
    return terms.draw(step_key(traced, state.step), state.params)[0]


@functools.lru_cache(maxsize=64)
def _compiling(architecture: Architecture) -> threading.Lock:
    """A lock, so that threads which need one program compile it once."""
    return threading.Lock()


def _static_options(
    untrained: Untrained, overrides: Overrides, objective: Objective, num_triples: int
) -> StaticOptions:
    """The gradient may skip inactive triples only if the loss is the one that `config` names."""
    is_configured_loss = objective is batch_loss and not (overrides.loss or overrides.penalty)
    config, is_built_in = untrained.config, not untrained.network.architecture.decoder_reads_graph
    skips_inactive = is_configured_loss and is_built_in and active.pays(config, num_triples)
    return dataclasses.replace(StaticOptions.of(config, overrides), skips_inactive=skips_inactive)


class Run:
    """Call `advance` until `done`, then `model`. The result does not depend on interruptions.

    `pool` is as in `training_arrays`. `weights` replace the seed's initial ones. `objective` and
    its `extra` arrays replace the whole of the configured loss. RAMP on the query shares each
    batch among any `devices`.
    """

    num_devices = 1

    def __init__(
        self,
        untrained: Untrained,
        train: Labelled,
        valid: Labelled | None = None,
        *,
        pool: np.ndarray | None = None,
        weights: Any = None,
        overrides: Overrides | None = None,
        objective: Objective = batch_loss,
        extra: Any = None,
        devices: Sequence[jax.Device] | None = None,
    ) -> None:
        config, network = untrained.config, untrained.network
        self.untrained = untrained
        self.config = config
        self._train = train
        self._valid = Labelled.empty() if valid is None else valid
        if config.loss == "bound" and objective is batch_loss:
            raise InputError("--loss bound is for `train` and the sweep. Use another loss here.")
        check_validation(config, self._valid)
        check_memory(network, config, train, self.num_devices)
        self.static = _static_options(untrained, overrides or Overrides(), objective, train.size)
        self.traced = TracedOptions.of(config)
        self.objective = objective
        arrays = training_arrays(network, config, train, pool)._replace(extra=extra)
        self._gradients = None
        if network.architecture.query:
            self._gradients = QueryGradients(arrays, config, train, devices)
            self.objective = query_objective if objective is batch_loss else objective
        start = None if weights is None else find_weights(network, weights)
        self.arrays, self.state = self._start(arrays, start)
        self.step = 0
        self.steps = config.epochs * config.batches
        self.last_loss = np.nan
        self.compile_seconds = 0.0
        self.train_seconds = 0.0
        self._stream = batch_stream(train, config, 0)
        self._losses = np.zeros(config.epochs)
        self._checks: list[tuple[int, float]] = []
        self._best: Weights | None = None
        self._compiled: Callable[..., tuple[State, jax.Array]] | None = None

    def _start(
        self, arrays: TrainingArrays, weights: Weights | None
    ) -> tuple[TrainingArrays, State]:
        return arrays, starting_state(self.static, arrays.network, self.traced, weights)

    def _whole(self, tree: Any) -> Any:
        """Part of the state, as arrays that this process can read."""
        return tree

    def current_weights(self) -> Weights:
        """A copy, which later steps leave alone."""
        return _copied(self._whole(self.state.weights))

    @property
    def _best_check(self) -> int:
        return int(np.argmax([value for _, value in self._checks]))

    @property
    def done(self) -> bool:
        if self._checks and len(self._checks) - 1 - self._best_check >= self.config.patience:
            return True
        return self.step >= self.steps

    def next_work(self, pause_every: int | None = None) -> tuple[Any, np.int32]:
        """The batches of the next call of the compiled loop, and how many there are.

        The call ends at the next validation check, and at the next multiple of `pause_every`.
        """
        config = self.config
        if self._gradients is not None:
            return self._next_gradient(self._gradients), np.int32(1)
        check_every = config.check_every * config.batches if config.patience else None
        pauses = [every - self.step % every for every in (check_every, pause_every) if every]
        count = min(MAX_STEPS, self.steps - self.step, *pauses)
        return next_batches(self._stream, count), np.int32(count)

    def _next_gradient(self, gradients: QueryGradients) -> Any:
        """A noisy run takes it at the very draw that its step will make."""
        params, terms = self.state.params, self.arrays.extra
        if terms is not None:
            params = _drawn(terms, self.traced, self.state)
        names = tuple(name for name in params if name in self.state.params)
        batch = next(self._stream)
        gradient = gradients(self.static, self.traced, terms, params, names, batch, self.step)
        return jax.tree.map(lambda array: array[None], gradient)

    def compiler_options(self, runs: int = 1) -> dict[str, Any] | None:
        """Autotuning for a GPU is left to jobs that are long enough to gain from it."""
        if current_device().platform != "gpu" or "autotune" in os.environ.get("XLA_FLAGS", ""):
            return None
        seconds = runs * estimate_cost(self.untrained.network, self.config, self._train).seconds
        return QUICK_COMPILATION if seconds < _WORTH_AUTOTUNING else None

    def compile(self, *arguments: Any) -> Callable[..., tuple[State, jax.Array]]:
        with _compiling(self.untrained.network.architecture):
            lowered = compiled_steps.lower(self.static, self.objective, *arguments)
            return lowered.compile(self.compiler_options())

    def advance(self, pause_every: int | None = None) -> None:
        start = time.perf_counter()
        batches, count = self.next_work(pause_every)
        self.train_seconds += time.perf_counter() - start
        arguments = (self.arrays, self.traced, self.state, batches, count)
        if self._compiled is None:
            start = time.perf_counter()
            self._compiled = self.compile(*arguments)
            self.compile_seconds += time.perf_counter() - start
        start = time.perf_counter()
        self.state, losses = self._compiled(*arguments)
        self.record(np.asarray(losses)[:count])
        self.train_seconds += time.perf_counter() - start

    def record(self, losses: np.ndarray) -> None:
        """Books the losses of the steps just taken, and validates if a check is due."""
        config = self.config
        epochs = (self.step + np.arange(len(losses))) // config.batches
        np.add.at(self._losses, epochs, losses.astype(np.float64) / config.batches)
        self.step += len(losses)
        self.last_loss = float(losses[-1])
        diverged = epochs[~np.isfinite(losses)]
        if diverged.size:
            raise self._diverged(diverged[0] + 1)
        due = self.step % (config.check_every * config.batches) == 0 or self.step == self.steps
        if config.patience and due:
            self._checks.append((self.step // config.batches, self._validate()))
            if self._best_check == len(self._checks) - 1:
                self._best = self.current_weights()

    def _diverged(self, epoch: int) -> DivergedError:
        return DivergedError(
            f"Training diverged by epoch {epoch}: the loss or a weight is not finite. Use a "
            "smaller --learning-rate or --norm, or --aggregator mean in place of sum."
        )

    def _validate(self) -> float:
        network = self.untrained.network
        scorer = Scorer(network, self._whole(self.state.weights), float64=False)
        num_relations = network.architecture.num_relations
        return validation_metric(scorer, self.config, self._train, self._valid, num_relations)

    def model(self) -> Model:
        """The model at the best check, or at the last step if there were no checks."""
        epochs = self.step // self.config.batches
        weights = self._best or self._whole(self.state.weights)
        if not all(np.isfinite(np.asarray(array)).all() for array in jax.tree.leaves(weights)):
            raise self._diverged(epochs)
        history = History(
            losses=tuple(self._losses[:epochs].tolist()),
            checks=tuple(self._checks),
            kept_epoch=self._checks[self._best_check][0] if self._checks else epochs,
            compile_seconds=self.compile_seconds,
            train_seconds=self.train_seconds,
        )
        num_relations = len(self.untrained.vocabulary.relations)
        model = Model(*self.untrained, weights, Thresholds.zero(num_relations), history)
        if self.config.thresholds == "zero":
            return model
        margins = model.margins(self._valid.triples)
        thresholds = fit_thresholds(margins, self._valid, num_relations)
        return dataclasses.replace(model, thresholds=thresholds)

    def snapshot(self) -> dict[str, np.ndarray]:
        """Everything that `restore` needs, as named arrays."""
        trees = {"state": self._whole(self.state)._replace(step=None), "best": self._best}
        arrays: dict[str, Any] = {
            f"{name}.{index}": array
            for name, tree in trees.items()
            for index, array in enumerate(jax.tree.leaves(tree))
        }
        arrays["losses"] = self._losses
        arrays["checks"] = np.reshape(self._checks, (-1, 2))
        arrays["seconds"] = [self.compile_seconds, self.train_seconds]
        return {name: np.array(array) for name, array in arrays.items()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Continues from a snapshot of a run with the same data and options."""

        def read(name: str, like: Any) -> Any:
            stored = (np.array(arrays[f"{name}.{index}"]) for index in itertools.count())
            return jax.tree.map(lambda x: placed(next(stored).reshape(x.shape), x.sharding), like)

        state = read("state", self.state._replace(step=None))  # type: ignore[arg-type]
        self.step = int(optax.tree.get(state.optimizer, "count"))
        self.state = state._replace(step=placed(np.int32(self.step), self.state.step.sharding))
        self._best = read("best", self._whole(self.state.weights)) if "best.0" in arrays else None
        self._losses = np.array(arrays["losses"])
        self._checks = [(int(epoch), float(value)) for epoch, value in arrays["checks"]]
        self.compile_seconds, self.train_seconds = map(float, arrays["seconds"])
        self._stream = batch_stream(self._train, self.config, self.step)

    def finish(self, on_progress: "Callable[[Run], None] | None" = None) -> Model:
        while not self.done:
            self.advance()
            if on_progress:
                on_progress(self)
        return self.model()
