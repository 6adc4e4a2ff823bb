"""Small jobs whose output a release stores: an audit, and an interrupted fit."""

import reed_jax
from tests import small

_TINY = {"decoder": "distmult", "layers": 0, "dim": 4, "epochs": 20}


class Interrupted(Exception):
    pass


def run_audit(out):
    data = small.dataset()
    entities, relations = data.vocabulary
    names = [(entities[h], relations[r], entities[t]) for h, r, t in data.full.triples]
    truth = dict(zip(names, data.full.labels.tolist(), strict=True))
    draw = reed_jax.sample(names, n=80, seed=1).draw
    sheet = [(*row, truth[row]) for row in draw.rows]
    return reed_jax.certify(sheet, names, out, draw=draw, precision=0.5, **_TINY)


def fit_small(out, *, interrupt=False):
    """Every option is given, so that a later change to the defaults of `fit` has no effect."""

    def progress(step, steps):
        if interrupt:
            raise Interrupted

    config = reed_jax.Config(
        layers=1, dim=4, epochs=8, norm=2, learning_rate=0.02, patience=9, check_every=3
    )
    released = {k: v for k, v in config.as_dict().items() if v is not None}
    return reed_jax.fit(small.dataset(), out, progress=progress, **released)
