"""MkDocs hook: adds the pages that docs/ does not hold, from the repository and from the code."""

import dataclasses
import importlib
import inspect
import pathlib
import re
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = pathlib.Path(__file__).parent.parent
MODULES = ("", ".linen", ".nnx", ".extend", ".bounds", ".certificates", ".options", ".io")
OPTIONS = ("Config", "CertifyOptions", "ReadOptions", "SplitOptions")


def _from_the_root(name: str) -> str:
    """A page of the repository's root, with its links as the site needs them."""
    text = (ROOT / name).read_text(encoding="utf-8")
    text = text.replace("](CONTRIBUTING.md", "](contributing.md").replace("](docs/", "](")
    return re.sub(r"\[([^]]*)\]\((CITATION\.cff|LICENSE)\)", r"\1 (`\2`)", text)


def _reference(name: str) -> str:
    """An entry for each public name, which mkdocstrings fills from its signature and docstring."""
    module = importlib.import_module(name)
    parts = [f"# {name}", inspect.getdoc(module) or ""]
    for member in sorted(module.__all__, key=str.lower):
        value = getattr(module, member)
        if callable(value):
            # By its own module, since a function such as `audit` can share a subpackage's name.
            parts.append(f"::: {value.__module__}.{value.__name__}")
        if member in OPTIONS:
            parts[-1] += "\n    options:\n      show_if_no_docstring: false"
            parts.append(
                f"Its fields are in [the tables of options](option-tables.md#{member.lower()})."
            )
    return "\n\n".join(parts)


def _option_tables() -> str:
    lines = ["# Options", "", "A field such as `learning_rate` is the flag `--learning-rate`."]
    for name in OPTIONS:
        kind = getattr(importlib.import_module("reed_jax"), name)
        lines += ["", f"## {name}", "", inspect.getdoc(kind) or "", ""]
        lines += ["| field | default | meaning |", "| --- | --- | --- |"]
        for field in dataclasses.fields(kind):
            meaning = field.metadata["help"].replace("|", "&#124;")
            if choices := field.metadata["choices"]:
                meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
            lines.append(f"| `{field.name}` | `{field.default!r}` | {meaning} |")
    return "\n".join(lines)


def on_files(files: Files, config: Any) -> Files:
    pages = {
        "index.md": _from_the_root("README.md"),
        "contributing.md": _from_the_root("CONTRIBUTING.md"),
        "reference/option-tables.md": _option_tables(),
        **{f"reference/reed_jax{x}.md": _reference(f"reed_jax{x}") for x in MODULES},
    }
    for path, content in pages.items():
        files.append(File.generated(config, path, content=content))
    return files
