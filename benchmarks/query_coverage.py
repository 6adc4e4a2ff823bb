"""How often the bound of RAMP on the query is false, over fresh splits of a part of UMLS."""

import argparse

import numpy as np

import reed_jax

DELTAS = (0.05, 0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=20)
    args = parser.parse_args()
    umls = reed_jax.load_dataset("umls")
    entities, relations = umls.vocabulary
    facts = umls.train.positives
    rows = [(entities[h], relations[r], entities[t]) for h, r, t in facts[facts[:, 1] % 4 == 1]]
    pool = reed_jax.load_dataset(rows)
    print(f"{pool.full.size:,} triples")
    for prior in ("data-free", "learned"):
        config = reed_jax.practical_config(
            pool, encoder="query-ramp", loss="bound", bound_prior=prior, layers=2, epochs=10
        )
        errors, bounds = [], []
        for seed in range(1, 1 + args.splits):
            data = reed_jax.resplit(pool, seed)
            model = reed_jax.train(data, config)
            errors.append(np.mean((model.margins(data.unseen.triples) > 0) != data.unseen.labels))
            results = [reed_jax.measured_bound(model, delta=delta) for delta in DELTAS]
            assert all(result.is_guarantee for result in results)
            bounds.append([result.weights.unseen for result in results])
        for delta, found in zip(DELTAS, np.transpose(bounds), strict=True):
            print(
                f"{prior}, delta {delta}: false on {np.sum(found < errors)} of {args.splits} "
                f"splits; mean bound {found.mean():.3f}, mean error {np.mean(errors):.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
