"""What `reed inspect` prints."""

from reed_jax.curate.cli.text import Report, table

_COUNTS = (
    *("rows", "entities", "relations", "positives", "negatives", "unlabelled"),
    *(
        "duplicates",
        "conflicts",
        "leaks",
        "reversed",
        "reversed_in_training",
        "entities_not_in_train",
    ),
    *("entity_features", "relation_features"),
)


def _reading(file: Report) -> str:
    how = {k: v for k, v in file.items() if k not in ("source", "format", "rows", "notes")}
    lines = [f"  {k.replace('_', ' ')}: {v}" for k, v in how.items() if v not in (None, [])]
    return "\n".join([f"{file['source']}: {file['rows']:,} rows of {file['format']}", *lines])


def inspection(report: Report) -> str:
    counts = [(k.replace("_", " "), report[k]) for k in _COUNTS if report[k] is not None]
    parts = [*map(_reading, report["files"]), table(counts)]
    if splits := report["splits"]:
        rows = [(name, *labels.values()) for name, labels in splits.items()]
        parts.append(table([("split", *splits["train"]), *rows]))
    for kind, examples in report["examples"].items():
        lines = [f"  {tuple(e['triple'])}: {'; '.join(e['places'])}" for e in examples]
        if lines:
            parts.append("\n".join([f"The first {kind}:", *lines]))
    if report["reversed_in_training"]:
        parts.append(
            f"{report['reversed_in_training']:,} held-out facts have their reverse in training, "
            "which gives them away. `reed evaluate` also gives the accuracy without them."
        )
    elif report["reversed"] and report["reversed_in_training"] is None:
        parts.append(
            f"{report['reversed']:,} facts also occur in reverse. A random split puts the reverse "
            "of most held-out ones in training; `reed evaluate` gives the accuracy without them."
        )
    return "\n\n".join(parts)
