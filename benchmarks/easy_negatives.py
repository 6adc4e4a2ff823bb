"""How much a certificate on `umls` owes to its generated negatives.

    python -m benchmarks.easy_negatives

The facts stay the same. The usual negatives replace one end of a fact by any entity. The harder
ones replace it by an entity that some fact of the same relation has at that end.
"""

import numpy as np

import reed_jax
from reed_jax.data.triple_sets import named
from reed_jax.records import among, first_rows

# Fixed here, so that the figures do not follow the practical defaults.
CONFIG = reed_jax.Config(
    layers=0,
    decoder="complex",
    dim=32,
    loss="cross-entropy",
    negatives=2,
    batches=8,
    epochs=30,
    learning_rate=0.02,
    normalization="none",
)
METHODS = {
    "holdout": reed_jax.CertifyOptions(),
    "pac-bayes, label-free prior": reed_jax.CertifyOptions("pac-bayes", "label-free"),
}
_TRIES = 30  # for each fact


def with_typed_negatives(data: reed_jax.Dataset) -> reed_jax.Dataset:
    rng, facts = np.random.default_rng(0), data.full.positives
    tries = np.repeat(facts, _TRIES, axis=0)
    ends = 2 * rng.integers(2, size=len(tries))
    for relation in range(data.num_relations):
        for end in (0, 2):
            rows = (tries[:, 1] == relation) & (ends == end)
            seen = np.unique(facts[facts[:, 1] == relation, end])
            tries[rows, end] = rng.choice(seen, rows.sum())
    tries = tries[~among(tries, facts)]
    false = rng.permutation(tries[first_rows(tries)])[: len(facts)]
    triples = np.concatenate([facts, false])
    labels = np.arange(len(triples)) < len(facts)
    return reed_jax.load_dataset(named(data.vocabulary, triples, label=labels))


def main() -> None:
    usual = reed_jax.load_dataset("umls")
    print("| negatives | false triples |", " | ".join(METHODS), "|\n| --- | ---: | ---: | ---: |")
    for name, source in (("any entity", usual), ("of the right type", with_typed_negatives(usual))):
        data = reed_jax.resplit(source, seed=1)
        results = [reed_jax.certify_split(data, CONFIG, options) for options in METHODS.values()]
        bounds = " | ".join(f"{result.certificate.bound:.3f}" for result in results)
        print(f"| {name} | {np.mean(~data.full.labels):.0%} | {bounds} |", flush=True)


if __name__ == "__main__":
    main()
