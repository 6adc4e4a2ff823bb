"""Trains RAMP on the query with its defaults, and ranks the test facts of one or more graphs.

python -m benchmarks.query_ranking fb237-v1 --test-on fb237-v1-ind wn18rr-v1-ind --seeds 0 1 2
"""

import argparse
import resource
import time
from typing import Any

import numpy as np

import reed_jax

_CHOSEN = ("layers", "sharing", "max_degree", "hide", "epochs", "batches")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--test-on", nargs="+", help="Default: the data set's own test facts.")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    args = parser.parse_args()
    data = reed_jax.load_dataset(args.dataset)
    others: dict[str, Any] = {name: reed_jax.load_dataset(name) for name in args.test_on or ()}
    found: dict[str, list[float]] = {}
    for seed in args.seeds:
        start = time.process_time()
        config = reed_jax.practical_config(data, encoder="query-ramp", seed=seed)
        print({name: getattr(config, name) for name in _CHOSEN}, flush=True)
        model = reed_jax.train(data, config)
        print(f"seed {seed}: trained in {time.process_time() - start:.0f} CPU seconds", flush=True)
        for name, other in (others or {args.dataset: None}).items():
            start = time.process_time()
            ranks = reed_jax.rank(model if other is None else reed_jax.transfer(model, other))
            found.setdefault(name, []).append(ranks["mrr"])
            print(
                f"  {name}: MRR {ranks['mrr']:.3f}, Hits@10 {ranks['hits_at_10']:.3f}, "
                f"{time.process_time() - start:.0f} CPU seconds",
                flush=True,
            )
    for name, values in found.items():
        print(f"{name}: mean MRR {np.mean(values):.3f}")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    main()
