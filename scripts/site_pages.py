"""Writes the site's source: docs/, the pages of the repository's root, and the API reference."""

import ast
import dataclasses
import importlib
import inspect
import pathlib
import re
import shutil
import textwrap
from typing import Any

ROOT = pathlib.Path(__file__).parent.parent
SOURCE = ROOT / "build" / "site-source"  # the `docs_dir` of mkdocs.yml
MODULES = ("", ".linen", ".nnx", ".extend", ".bounds", ".certificates", ".options", ".io")
OPTIONS = ("Config", "CertifyOptions", "ReadOptions", "SplitOptions")


def _from_the_root(name: str) -> str:
    """A page of the repository's root, with its links as the site needs them."""
    text = (ROOT / name).read_text(encoding="utf-8")
    text = text.replace("](CONTRIBUTING.md", "](contributing.md").replace("](docs/", "](")
    text = text.replace("](CHANGELOG.md", "](changelog.md")
    return re.sub(r"\[([^]]*)\]\((CITATION\.cff|LICENSE)\)", r"\1 (`\2`)", text)


def _entry(value: Any, level: int, member: str = "") -> str:
    """What mkdocstrings replaces by a heading, a signature and a docstring."""
    # By its own module, since a function can share its name with a subpackage.
    path = ".".join(filter(None, (value.__module__, value.__name__, member)))
    return f"::: {path}\n    options:\n      heading_level: {level}"


def _fields(kind: type) -> list[str]:
    """The source lines of a record's fields, whose comments say what they hold."""
    source = inspect.getsource(kind)
    (definition,) = ast.parse(source).body
    assert isinstance(definition, ast.ClassDef)
    lines, found = source.splitlines(), []
    for node in definition.body:
        if isinstance(node, ast.AnnAssign):
            start = node.lineno - 1
            while lines[start - 1].lstrip().startswith("#"):
                start -= 1
            found += lines[start : node.end_lineno]
    return [re.sub(r" *# (noqa|type):.*", "", line) for line in found]


def _class_entries(kind: type, public: list[Any]) -> list[str]:
    """A class's fields and public methods, with those of bases that have no entry of their own."""
    bases = [x for x in reversed(kind.__mro__) if x.__module__.startswith("reed_jax.")]
    parents = [base for base in bases[:-1] if base in public]
    bases = [base for base in bases if base not in parents]
    fields = textwrap.dedent("\n".join(line for base in bases for line in _fields(base)))
    parts = [f"```python\n{fields}\n```"] if fields else []
    if kind.__name__ in OPTIONS:
        parts = [f"Its fields are in [a table](option-tables.md#{kind.__name__.lower()})."]
    parts += [f"It is a `{parent.__name__}`, with that class's members." for parent in parents]
    owners = {
        name: base
        for base in bases
        for name in re.findall(
            r"^    def ([a-z]\w*|__init__|__call__)\(", inspect.getsource(base), re.M
        )
    }
    return [*parts, *(_entry(base, 3, name) for name, base in owners.items())]


def _reference(name: str) -> str:
    module = importlib.import_module(name)
    parts = [f"# {name}", inspect.getdoc(module) or ""]
    public = [getattr(module, member) for member in sorted(module.__all__, key=str.lower)]
    for value in public:
        if callable(value):
            parts.append(_entry(value, 2))
        if isinstance(value, type):
            parts += _class_entries(value, public)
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


def main() -> None:
    pages = {
        "index.md": _from_the_root("README.md"),
        "changelog.md": _from_the_root("CHANGELOG.md"),
        "contributing.md": _from_the_root("CONTRIBUTING.md"),
        "api/option-tables.md": _option_tables(),
        **{f"api/reed_jax{x}.md": _reference(f"reed_jax{x}") for x in MODULES},
    }
    shutil.rmtree(SOURCE, ignore_errors=True)
    shutil.copytree(ROOT / "docs", SOURCE)
    (SOURCE / "api").mkdir()
    for path, content in pages.items():
        (SOURCE / path).write_text(content, encoding="utf-8")


if __name__ == "__main__":
    main()
