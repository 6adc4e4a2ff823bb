"""The judge beside the simple alternatives. Every setting is a default.

accuracy DATA    test accuracy on data with given splits, such as codex-s or a folder with WN11
facts DATA       the same from the training facts alone, and the accuracy that the model reports
slips DATA       the share called true of reversed facts, loops, and facts with another relation
fit POOL         AUC of `reed fit` from 400 of a pool's labels
ranking POOL     AUC of an audit's ranking from 100 and from 400 labels
suspects POOL    a pool's false triples among the 500 that `reed suspects` doubts most
planted DATA     the same for errors that are added to a graph

A POOL is a labelled CSV file, whose other columns are used, and which may have a --graph; or
CS-KG3600.csv; or DATA, whose held-out triples are the pool; or the true share of a made-up pool.
"""

import functools
import logging
import resource
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import reed_jax
from benchmarks.rivals import counts_and_trees, first_number_or_common_tail, regression
from reed_jax.curate.judging.pool_judge import PoolJudge
from reed_jax.data.triple_sets import ids_of, joint_vocabulary, name_rows, named
from reed_jax.evaluation.classification import classification_metrics
from reed_jax.options import Parser, run_command
from reed_jax.records import among, first_rows

_TOP, _PLANTED_SHARE = 500, 0.04
_ROLES = ["head", "relation", "tail"]
_CS_KG = ["support", "sources", "files", "subj_type", "obj_type"]


class Pool(NamedTuple):
    rows: pd.DataFrame  # the triple, its label, and the columns to use
    graph: pd.DataFrame

    @property
    def use(self) -> list[str]:
        return list(self.rows.columns[4:])


def _load(source: str) -> reed_jax.Dataset:
    return reed_jax.load_dataset(source, conflicts="drop", leaks="first")


def _made_up(share: float, size: int = 5000) -> pd.DataFrame:
    """Only the relation and a weak confidence say anything."""
    rng = np.random.default_rng(0)
    relations, tails = (rng.zipf(1.3, size) % count for count in (40, 4000))
    heads = rng.integers(4000, size=size)
    risks = np.exp(rng.normal(0, 0.5, 40))[relations]
    labels = rng.random(size) > (1 - share) * risks / risks.mean()
    confidence = 1 / (1 + np.exp(-rng.normal(0.7 * labels)))
    ids = {"head": heads, "relation": relations, "tail": tails}
    names = {role: np.char.add("e", x.astype(str)) for role, x in ids.items()}
    return pd.DataFrame({**names, "label": labels, "confidence": confidence.round(3)})


@functools.cache
def _pool(source: str, graph: str | None) -> Pool:
    known = pd.DataFrame(columns=_ROLES) if graph is None else pd.read_csv(graph)
    if source.startswith("0."):
        rows = _made_up(float(source))
    elif Path(source).is_file():
        rows = pd.read_csv(source, keep_default_na=False)
    else:
        data = _load(source)
        rows = named(data.vocabulary, data.unseen.triples, label=data.unseen.labels)
        known = named(data.vocabulary, data.train.positives)
    if "random_generated" in rows:
        rows = rows.loc[rows["random_generated"] == "", ["subj", "rel", "obj", "gs", *_CS_KG]]
        rows = rows.astype({"support": float, "gs": int})
        rows.columns = [*_ROLES, "label", *_CS_KG]
    return Pool(rows.drop_duplicates(_ROLES, ignore_index=True).astype({"label": bool}), known)


def _auc(scores: Any, pool: Pool, rows: Any) -> float:
    labels = pool.rows["label"].to_numpy()
    return classification_metrics(np.asarray(scores)[rows], labels[rows])["auc"]


def accuracy(source: str, seed: int) -> dict[str, Any]:
    data = _load(source)
    fitted = reed_jax.fit(data, seed=seed)
    report = reed_jax.evaluate(fitted)
    baseline = classification_metrics(counts_and_trees(data, seed), data.test.labels)
    return {
        "judge": report["accuracy"],
        **{name: part["accuracy"] for name, part in report["parts"].items()},
        "counts_and_trees": baseline["accuracy"],
        "auc": report["auc"],
        "counts_auc": baseline["auc"],
        "calibration": report["calibration"]["error"],
    }


def facts(source: str, seed: int) -> dict[str, Any]:
    data = _load(source)
    fitted = reed_jax.fit(named(data.vocabulary, data.train.positives), seed=seed)
    real = reed_jax.evaluate(
        fitted, named(data.vocabulary, data.test.triples, label=data.test.labels)
    )
    return {"real": real["accuracy"], "reported": reed_jax.evaluate(fitted)["accuracy"]}


def slips(source: str, seed: int) -> dict[str, Any]:
    """A relation is one-way if under a tenth of its facts are mutual, and mutual if most are."""
    data, rng = _load(source), np.random.default_rng(seed)
    fitted, every = reed_jax.fit(data, seed=seed), data.full.positives
    mutual = pd.Series(among(every[:, ::-1], every)).groupby(every[:, 1]).mean()
    reflexive = every[every[:, 0] == every[:, 2], 1]
    found: dict[str, Any] = {}
    for name, true in (("all", rng.permutation(every)[:3000]), ("test", data.test.positives)):
        shares, other = mutual[true[:, 1]].to_numpy(), true.copy()
        other[:, 1] = rng.permutation(true[:, 1])
        loops = true[~np.isin(true[:, 1], reflexive)][:, [0, 1, 0]]
        false = {"reversed": true[shares < 0.1, ::-1], "loops": loops, "other relation": other}
        kinds = {kind: x[~among(x, every)] for kind, x in false.items()}
        kinds |= {"mutual facts": true[shares > 0.5], "true loops": true[true[:, 0] == true[:, 2]]}
        found |= {f"{name}: {k}": np.mean(fitted.scores(x) > 0) for k, x in kinds.items() if len(x)}
    return found | {"accuracy": reed_jax.evaluate(fitted)["accuracy"]}


def fit(pool: Pool, seed: int) -> dict[str, Any]:
    labelled, rest = np.split(np.random.default_rng(seed).permutation(len(pool.rows)), [400])
    fitted = reed_jax.fit(pool.rows.iloc[labelled], use=",".join(pool.use) or None, seed=seed)
    scores = reed_jax.predict(fitted, pool.rows)["score"]
    return {
        "judge": _auc(scores, pool, rest),
        "regression": _auc(regression(pool.rows, labelled), pool, rest),
        "judge, all rows": _auc(scores, pool, slice(None)),
        "unscored": scores.isna().sum(),
    }


@functools.cache
def _pool_judge(source: str, graph: str | None) -> PoolJudge:
    pool = _pool(source, graph)
    tables = [x[_ROLES].astype(str).to_numpy().tolist() for x in pool]
    names = joint_vocabulary(reed_jax.read_triples(x).vocabulary for x in tables if x)
    candidates, known = (ids_of(x, names) for x in tables)
    columns = pool.rows[pool.use].astype(str) if pool.use else None
    return PoolJudge(
        names, reed_jax.Labelled(known, np.ones(len(known), bool)), candidates, columns=columns
    )


def ranking(pool: Pool, judge: PoolJudge, seed: int) -> dict[str, Any]:
    order, found = np.random.default_rng(seed).permutation(len(pool.rows)), {}
    for count in (100, 400):
        labelled, rest = order[:count], order[count:]
        scores = judge.log_odds(labelled, pool.rows["label"].to_numpy()[labelled])
        found[f"judge {count}"] = _auc(scores, pool, rest)
        found[f"regression {count}"] = _auc(regression(pool.rows, labelled), pool, rest)
    found["judge 400, all rows"] = _auc(scores, pool, slice(None))
    return found | {"no labels": _auc(first_number_or_common_tail(pool.rows), pool, rest)}


def suspects(pool: Pool, seed: int) -> dict[str, Any]:
    rows = pool.rows.sample(frac=1, random_state=seed)  # so that ties fall at random
    use = ",".join(pool.use) or None
    found = reed_jax.suspects(rows.drop(columns="label"), use=use, seed=seed)
    false = ~found[_ROLES].merge(rows, on=_ROLES)["label"]
    simple = rows["label"].iloc[np.argsort(first_number_or_common_tail(rows), kind="stable")]
    return {
        "found": false[:_TOP].sum(),
        "rival": (~simple[:_TOP]).sum(),
        "chance": _TOP * false.mean(),
    }


def planted(source: str, seed: int, split: str = "test") -> dict[str, Any]:
    """Half the errors are the split's own false triples.

    The others are copies of facts, each with the tail of another fact of its relation.
    """
    data, rng = _load(source), np.random.default_rng(seed)
    facts, part = data.train.positives, getattr(data, split)
    count = round(_PLANTED_SHARE * len(facts) / 2)
    hard = rng.permutation(part.triples[~part.labels])[:count]
    swapped = facts.copy()
    for relation in np.unique(facts[:, 1]):
        rows = facts[:, 1] == relation
        swapped[rows, 2] = rng.permutation(facts[rows, 2])
    swapped = swapped[~among(swapped, data.full.triples)]
    swapped = rng.permutation(swapped[first_rows(swapped)])[:count]
    graph = name_rows(data.vocabulary, rng.permutation(np.concatenate([facts, hard, swapped])))
    first = reed_jax.suspects(list(graph), seed=seed)[:_TOP]
    top = set(zip(first["head"], first["relation"], first["tail"], strict=True))
    found = [len(top & set(name_rows(data.vocabulary, kind))) for kind in (hard, swapped)]
    return {"planted": 2 * count, "found": sum(found), "hard": found[0], "swapped": found[1]}


def main() -> int:
    on_data: Any = {"accuracy": accuracy, "facts": facts, "slips": slips, "planted": planted}
    parser = Parser(prog="python -m benchmarks.judging", description=__doc__)
    parser.add_argument("measure", choices=[*on_data, "fit", "ranking", "suspects"])
    parser.add_argument("data")
    parser.add_argument("--graph", help="A CSV file of facts, for the ranking.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args, rows = parser.parse_args(), []
    logging.getLogger("reed_jax").setLevel(logging.ERROR)
    for seed in args.seeds:
        start = time.process_time()
        if args.measure in on_data:
            row = on_data[args.measure](args.data, seed)
        elif args.measure == "ranking":
            row = ranking(_pool(args.data, args.graph), _pool_judge(args.data, args.graph), seed)
        else:
            row = (fit if args.measure == "fit" else suspects)(_pool(args.data, None), seed)
        unit = 1 if sys.platform == "darwin" else 1024
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
        rows.append(row | {"cpu_seconds": time.process_time() - start, "peak_gb": peak})
        print(
            f"seed {seed}:", {name: round(float(x), 4) for name, x in rows[-1].items()}, flush=True
        )
    print(pd.DataFrame(rows).agg(["mean", "median"]).T.round(4).to_string())
    return 0


if __name__ == "__main__":
    sys.exit(run_command(main))
