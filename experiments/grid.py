"""Grids of options, from flags, a preset or a TOML file, and the runs that they name."""

import collections
import dataclasses
import functools
import hashlib
import itertools
import json
import logging
import math
import pathlib
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import reed_jax
from reed_jax import CertifyOptions, Config, InputError
from reed_jax.options import suggestion

_LOG = logging.getLogger("reed_jax")
PRESETS = {path.stem: path for path in sorted(pathlib.Path(__file__).parent.glob("presets/*.toml"))}
DEFAULT_GRID = {"decoder": ["td", "sm"], "norm": ["paper"]}
_DEFAULT_SEEDS = [0, 10, 20]
DEFAULTS = ("auto", "paper", "practical", "fit")
# The keys of a grid that are not options of a model, with the type of their values.
_OTHER_KEYS = {
    "dataset": (str, "names or paths in quotes"),
    "seeds": (int, "whole numbers"),
    "defaults": (str, "names in quotes"),
    "not_on": (str, "names in quotes"),
    "needs_features": (bool, "true or false"),
}
_CONDITIONS = ("not_on", "needs_features")
_MAX_DEPTH, _MAX_RUNS = 20, 100_000
_STRING_OR_COMMENT = re.compile(r"""\"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'|#.*""")

Grid = Mapping[str, Sequence[Any]]


@functools.lru_cache(maxsize=256)
def _cost(dataset: "reed_jax.Dataset", config: Config) -> "reed_jax.Cost":
    return reed_jax.check_job(dataset, config)


@dataclasses.dataclass(frozen=True)
class Job:
    """One run. With `certify`, it trains on a fresh uniform split of `source`."""

    source: "reed_jax.Dataset"
    config: Config
    certify: CertifyOptions | None = None
    # Whether the grid left `products` open, in a protocol that is known to bear a chip's rounding.
    takes_native_products: bool = False
    measures_noise: bool = True  # for the measured bound. It changes no model, and so no key.
    delta: float = CertifyOptions.delta  # the chance that any guarantee in the folder is wrong
    share: float = 1.0  # this run's part of that, from `tries`
    test_on: "reed_jax.Dataset | None" = None  # a second graph, to which the model is transferred

    @property
    def claim_delta(self) -> float:
        """For each of the run's claims: the hold-out bound, the measured bound, a certificate."""
        return self.delta * self.share / (1 + self.measures_noise + (self.certify is not None))

    @functools.cached_property
    def dataset(self) -> "reed_jax.Dataset":
        if self.certify is None:
            return self.source
        # Never the source's own seed: settings may have been tuned on that split.
        seed = (self.source.split_seed + 1) * 2**31 + self.config.seed
        return reed_jax.resplit(self.source, seed)

    @property
    def cost(self) -> "reed_jax.Cost":
        """Raises `InputError` if the run cannot start. A certificate trains a second model."""
        if self.test_on and not (self.config.on_query or self.config.inputs == "features"):
            raise InputError("--test-on needs a model of any entity. Use --encoder query-ramp.")
        cost = _cost(self.source, self.config.replace(seed=0))
        return cost._replace(seconds=cost.seconds * (2 if self.certify else 1))

    @property
    def code(self) -> str | None:
        """A hash of what the model computes, if it has a method from outside the package."""
        if not self.config.own_methods:
            return None
        from experiments.own_methods import code_of  # late, since it loads JAX

        return code_of(self.source, self.config)

    @property
    def description(self) -> dict[str, Any]:
        """The columns that are known before the run."""
        certify = {"certify": self.certify.method, **self.certify.as_dict()} if self.certify else {}
        return {
            "dataset": self.source.name,
            **self.config.as_dict(),
            **{k: v for k, v in certify.items() if k not in ("method", "precision")},
            "split_seed": self.source.split_seed,
            "data_fingerprint": self.source.fingerprint[:16],
            **({"test_on": self.test_on.name} if self.test_on else {}),
            **({"code": self.code} if self.code else {}),
        }

    @functools.cached_property
    def key(self) -> str:
        """A hash of the data, every option and any `code`.

        Options at their default are left out, so that a new option keeps stored runs valid.
        """
        changed = [
            each and {k: v for k, v in each.as_dict().items() if v != getattr(type(each), k)}
            for each in (self.config, self.certify)
        ]
        code = [self.code] if self.code else []
        second = [self.test_on.fingerprint] if self.test_on else []
        text = json.dumps([self.dataset.fingerprint, *changed, *code, *second], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:24]


def _check_entry(name: str, values: list[Any]) -> None:
    known = [*(k for k in Config().as_dict() if k != "seed"), *_OTHER_KEYS]
    if name not in known:
        raise InputError(f"A grid has no key {name!r}. {suggestion(name, known)}")
    if not values:
        raise InputError(f"{name} is an empty list. Give it a value, or remove it.")
    for value in values:
        if name == "defaults" and value not in DEFAULTS:
            raise InputError(f"defaults does not know {value!r}. {suggestion(value, DEFAULTS)}")
        if name in _OTHER_KEYS and type(value) is not _OTHER_KEYS[name][0]:
            raise InputError(f"{name} takes {_OTHER_KEYS[name][1]}, but has {value!r}.")
        if name not in _OTHER_KEYS and (name, value) != ("norm", "paper"):
            Config.check_value(name, value)


def _warn_of_unknown_data(names: list[str], where: str) -> None:
    for name in (name for name in names if name not in reed_jax.KNOWN_NAMES):
        advice = suggestion(name, reed_jax.KNOWN_NAMES)
        _LOG.warning("%s: not_on skips only known data sets, and not %r. %s", where, name, advice)


def _lines_with(key: str, text: str) -> list[int]:
    start = re.compile(rf"""\s*["']?{re.escape(key)}["']?\s*=""")
    return [number for number, line in enumerate(text.split("\n"), 1) if start.match(line)]


def _checked_grids(tables: list[dict[str, Any]], path: pathlib.Path, text: str) -> list[Grid]:
    """The tables, in file order, with lists for values. An error names its line."""
    grids: list[dict[str, list[Any]]] = [{} for _ in tables]
    seen: collections.Counter[str] = collections.Counter()
    for grid, table in zip(grids, tables, strict=True):
        for key, value in table.items():
            name = key.replace("-", "_")
            lines = _lines_with(key, text)[seen[key] :]
            where = f"{path}, line {lines[0]}" if lines else str(path)
            if name in grid:
                _LOG.warning("%s: %s is set twice, and only this value counts.", where, name)
            grid[name] = value if isinstance(value, list) else [value]
            try:
                _check_entry(name, grid[name])
            except InputError as error:
                raise InputError(f"{where}: {error}") from None
            if name == "not_on":
                _warn_of_unknown_data(grid[name], where)
            seen[key] += 1
    return list(grids)


def _check_depth(text: str, path: pathlib.Path) -> None:
    """The parser recurses into brackets, and takes quadratic time over a dotted key."""
    code = _STRING_OR_COMMENT.sub("s", text)
    steps = (1 if mark in "[{" else -1 for mark in re.findall(r"[][{}]", code))
    brackets = max(itertools.accumulate(steps), default=0)
    dots = max(key.count(".") for key in re.split(r"[=,\n]", code))
    if max(brackets, dots) > _MAX_DEPTH:
        raise InputError(
            f"{path} nests deeper than the limit of {_MAX_DEPTH} levels. A grid needs only lists "
            "of values; see docs/sweeps.md."
        )


def read_grids(path: pathlib.Path) -> list[Grid]:
    """Each [[grid]] table is a product of its lists. Keys above the first apply to them all."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        _check_depth(text, path)
        top = tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read the grid {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}. See docs/sweeps.md.") from None
    if not top:
        _LOG.warning("%s sets no option, so only the flags and the defaults apply.", path)
    tables = top.pop("grid", None) or [{}]
    if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        raise InputError(f"{path}: start each grid with [[grid]], in double brackets.")
    common, *grids = _checked_grids([top, *tables], path, text)
    return [{**common, **grid} for grid in grids]


def _applies(grid: Grid, dataset: "reed_jax.Dataset") -> bool:
    lacks_features = any(grid.get("needs_features", ())) and dataset.entity_features is None
    return not lacks_features and reed_jax.known_name(dataset) not in grid.get("not_on", ())


def _configs(dataset: "reed_jax.Dataset", options: dict[str, Any]) -> Iterator[Config]:
    """Generic models start from the paper's protocol, and named methods from what suits them."""
    defaults = options.pop("defaults", "auto")
    if defaults != "fit":  # with Adam, `practical_config` has one recipe for all
        options = {"encoder": "ramp", "decoder": "td", "optimizer": "adam", **options}
    generic = options.get("encoder") == "ramp" and options.get("decoder") in ("td", "sm")
    paper = defaults == "paper" or (defaults == "auto" and generic)
    complete = reed_jax.paper_config if paper else reed_jax.practical_config
    norms: Sequence[dict[str, Any]] = [{}]
    if options.get("norm") == "paper":
        del options["norm"]
        if complete(dataset, **options).normalization != "none":
            norms = [{"norm": norm} for norm in reed_jax.paper_norms(dataset)]
    for norm in norms:
        yield complete(dataset, **options, **norm)


def _is_the_papers_protocol(config: Config) -> bool:
    is_generic = config.encoder == "ramp" and config.decoder in ("td", "sm")
    is_full_batch = config.batches == 1 and not config.contrasts
    return is_generic and is_full_batch and config.loss == "hinge" and not config.bound_penalty


def expand(
    grids: Sequence[Grid], dataset: "reed_jax.Dataset", certify: Sequence[CertifyOptions | None]
) -> list[Job]:
    """The distinct runs of `grids`, each seed's before the next one's."""
    jobs: dict[str, tuple[int, Job]] = {}
    for grid in filter(lambda grid: _applies(grid, dataset), grids):
        axes = {k: v for k, v in grid.items() if k not in (*_CONDITIONS, "seeds")}
        size = math.prod(map(len, [*axes.values(), grid.get("seeds", _DEFAULT_SEEDS), certify]))
        if size > _MAX_RUNS:
            raise InputError(
                f"A grid names {size:,} runs, past the limit of {_MAX_RUNS:,}. Shorten its lists."
            )
        for place, seed in enumerate(grid.get("seeds", _DEFAULT_SEEDS)):
            for *values, options in itertools.product(*axes.values(), certify):
                for config in _configs(dataset, dict(zip(axes, values, strict=True), seed=seed)):
                    native = "products" not in axes and _is_the_papers_protocol(config)
                    job = Job(dataset, config, options, native)
                    jobs.setdefault(job.key, (place, job))
    if not jobs:
        raise InputError(f"No grid applies to {dataset.name}: see its not_on and needs_features.")
    return [job for _, job in sorted(jobs.values(), key=lambda entry: entry[0])]
