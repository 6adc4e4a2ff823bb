"""Keeps the notebooks current: runs them and saves their outputs, or stamps in a public address."""

import argparse
import re
import tempfile
from pathlib import Path

import nbclient
import nbformat

ROOT = Path(__file__).resolve().parents[1]
FOLDER = "experiments/notebooks"
_COLAB = "https://colab.research.google.com"
_REPOSITORY = re.compile(r"https://github\.com/([\w-]+/[\w.-]+?)(\.git)?/?")
_BADGE = re.compile(r"\A\[!\[Open in Colab\].*\n\n")


def run(notebook: nbformat.NotebookNode) -> None:
    """Progress bars and notes go to stderr, and are not kept."""
    with tempfile.TemporaryDirectory() as folder:
        nbclient.execute(notebook, cwd=folder, coalesce_streams=True, record_timing=False)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    notebook.metadata.language_info = {"name": "python"}


def stamp(notebook: nbformat.NotebookNode, name: str, repository: str, ref: str) -> None:
    link = f"{_COLAB}/github/{repository}/blob/{ref}/{FOLDER}/{name}"
    badge = f"[![Open in Colab]({_COLAB}/assets/colab-badge.svg)]({link})\n\n"
    title, setting = notebook.cells[:2]
    title.source = badge + _BADGE.sub("", title.source)
    setting.source = f'SOURCE = "git+https://github.com/{repository}@{ref}"'


def main(argv: list[str] | None = None, folder: Path = ROOT / FOLDER) -> None:
    paths = {path.stem: path for path in sorted(folder.glob("*.ipynb"))}
    parser = argparse.ArgumentParser(description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    running = verbs.add_parser("run", help="Run the notebooks, and save their outputs.")
    running.add_argument("--only", choices=paths, help="Default: all.")
    stamping = verbs.add_parser("stamp", help="Set SOURCE, and add an Open in Colab badge.")
    stamping.add_argument("address", help="https://github.com/OWNER/REPOSITORY")
    stamping.add_argument("--ref", default="main", help="A branch or tag. Default: main.")
    args = parser.parse_args(argv)
    if args.verb == "stamp":
        if not (address := _REPOSITORY.fullmatch(args.address)):
            parser.error("Colab opens notebooks from https://github.com/OWNER/REPOSITORY.")
        if not re.fullmatch(r"[\w./-]+", args.ref):
            parser.error(f"{args.ref!r} is not the name of a branch or tag.")
    elif args.only:
        paths = {args.only: paths[args.only]}

    for path in paths.values():
        notebook = nbformat.read(path, as_version=4)
        if args.verb == "run":
            run(notebook)
        else:
            stamp(notebook, path.name, address[1], args.ref)
        nbformat.write(notebook, path)
        print(f"Wrote {path}.")


if __name__ == "__main__":
    main()
