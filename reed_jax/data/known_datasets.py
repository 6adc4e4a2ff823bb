"""The data sets that have a name: one bundled, the others downloaded once to a cache."""

import hashlib
import json
import logging
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reed_jax.errors import InputError
from reed_jax.records import Dataset, triple_keys

_LOG = logging.getLogger("reed_jax")
_BUNDLED = Path(__file__).parent / "bundled"
_GITHUB = "https://raw.githubusercontent.com"
_CONVE = f"{_GITHUB}/TimDettmers/ConvE/f3c0eb286025410fa5b4c04696c918264163d0ca"
# By the first part of a path in the cache: the address of that folder or file.
ADDRESSES = {
    "reed": f"{_GITHUB}/bdi-lab/ReED/b7ccf57e585a4ec22dc5b18b581597c1ef3c14bd/data",
    "codex": f"{_GITHUB}/tsafavi/codex/3132e426c2a6b643b70bad679905a3a6270be440/data/triples",
    "inductive": f"{_GITHUB}/kkteru/grail/2a3dffa719518e7e6250e355a2fb37cd932de91e/data",
    "FB15k-237.tar.gz": f"{_CONVE}/FB15k-237.tar.gz",
    "WN18RR.tar.gz": f"{_CONVE}/WN18RR.tar.gz",
}
CHECKSUMS = _BUNDLED / "SHA256SUMS"
_RETRIES = 2
_REED = "is by Lee, Hwang and Whang (2024), under CC BY-NC 4.0: for non-commercial use only"
_CODEX = "is by Safavi and Koutra (2020), under the MIT licence"
_GRAIL = "is by Teru, Denis and Hamilton (2020), who state no licence"


class _Known(NamedTuple):
    path: str
    content: str  # see `content_digest`
    credit: str


_KNOWN = {
    "umls": _Known("umls.tsv.gz", "71b05206077546f1", ""),
    "umls-43": _Known("reed/UMLS-43", "bd6e9b034468e077", _REED),
    "codex-m-sampled": _Known("reed/CoDEx-M_sampled", "c5131d914853bf29", _REED),
    "fb15k237-sampled": _Known("reed/FB15K237_sampled", "acbb5fae83681e4c", _REED),
    "fb15k237-text": _Known("reed/FB15K237_sampled_txt", "2e87f381d6d0b84e", _REED),
    "codex-s": _Known("codex/codex-s", "e327e7bf236daf80", _CODEX),
    "codex-m": _Known("codex/codex-m", "8c57f562c6f4d49f", _CODEX),
    "fb15k-237": _Known(
        "FB15k-237.tar.gz", "e2fcb5a2bd117c3f", "is by Toutanova and Chen (2015), from Freebase"
    ),
    "wn18rr": _Known(
        "WN18RR.tar.gz", "c70f81be50695189", "is by Dettmers et al. (2018), from WordNet"
    ),
    "fb237-v1": _Known("inductive/fb237_v1", "421f0d2511e85c70", _GRAIL),
    "fb237-v1-ind": _Known("inductive/fb237_v1_ind", "207c69038930414a", _GRAIL),
    "wn18rr-v1": _Known("inductive/WN18RR_v1", "10bfdc288047b713", _GRAIL),
    "wn18rr-v1-ind": _Known("inductive/WN18RR_v1_ind", "a169814981aec095", _GRAIL),
    "nell-v1": _Known("inductive/nell_v1", "754b7250d584c309", _GRAIL),
    "nell-v1-ind": _Known("inductive/nell_v1_ind", "7add1726e62e7e80", _GRAIL),
}
KNOWN_NAMES = tuple(_KNOWN)


def locate(name: str) -> Path:
    """The file or folder of a known data set. Files with the right checksum need no network."""
    known = _KNOWN[name]
    if name == "umls":
        return _BUNDLED / known.path
    import pooch  # slow to import, and seldom needed

    _LOG.warning("%s %s.", name, known.credit)
    cache = Path(os.environ.get("REED_CACHE") or pooch.os_cache("reed_jax")).expanduser()
    files = pooch.Pooch(cache, "", retry_if_failed=_RETRIES)
    for checksum, path in map(str.split, CHECKSUMS.read_text().splitlines()):
        if not Path(path).is_relative_to(known.path):
            continue
        top, slash, rest = path.partition("/")
        files.registry[path], files.urls[path] = checksum, ADDRESSES[top] + slash + rest
        try:
            files.fetch(path)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if isinstance(error, ValueError) else error
            raise InputError(
                f"Cannot download {files.urls[path]}: {cause}. Try again, or put the file at"
                f" {cache / path}. REED_CACHE sets the folder; the data set umls needs no network."
            ) from error
    return cache / known.path


def content_digest(dataset: Dataset) -> str:
    """A hash of the names, the facts and the features: what a new split or seed leaves alone."""
    keys = triple_keys(dataset.full.positives, dataset.num_entities, dataset.num_relations)
    digest = hashlib.sha256(json.dumps(dataset.vocabulary).encode() + np.sort(keys).tobytes())
    for features in (dataset.entity_features, dataset.relation_features):
        digest.update(b"" if features is None else features.tobytes())
    return digest.hexdigest()[:16]


def known_name(dataset: Dataset) -> str | None:
    """The name of the known data set with this content, wherever it was loaded from."""
    names = {known.content: name for name, known in _KNOWN.items()}
    return names.get(content_digest(dataset))
