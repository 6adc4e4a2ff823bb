"""Records a release: `python -m tests.release.record FOLDER`, with that release installed.

A recorded folder stands for the programs and files that users have. Never record it again.
"""

import json
import pathlib
import sys

import reed_jax
from tests.release import surface
from tests.release.stored import Interrupted, fit_small, run_audit


def main(folder):
    folder.mkdir()
    promises = {
        "names": surface.names(),
        "flags": {command: surface.flags(command) for command in surface.COMMANDS},
        "options": surface.options(),
        "models": {name: surface.model(name) for name in surface.MODELS},
        "losses": {name: surface.losses(name) for name in surface.RUNS},
        "identities": surface.identities(),
        "resumed losses": fit_small(None).model.history.losses,
    }
    for name, content in promises.items():
        entries = content.items() if isinstance(content, dict) else [("all", content)]
        lines = ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in entries)
        (folder / f"{name.replace(' ', '_')}.json").write_text(f"{{\n{lines}\n}}\n")
    run_audit(folder / "audit")
    try:
        fit_small(folder / "unfinished", interrupt=True)
    except Interrupted:
        print(f"Recorded reed_jax {reed_jax.__version__} from {reed_jax.__path__[0]}.")


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
