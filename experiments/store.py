"""A sweep's folder: the finished runs, each in a JSON file or packed, and the table of them all."""

import contextlib
import json
import logging
import os
import pathlib
from collections.abc import Iterator
from typing import Any

import pandas as pd

import reed_jax
from experiments.packs import read_pack, write_pack
from reed_jax import InputError
from reed_jax.io import check_ours, file_lock, write_file

FORMAT_VERSION = 1
FIRST_COLUMNS = (
    *("dataset", "decoder", "aggregator", "layers", "dim", "norm", "normalization", "seed"),
    *("epochs", "status", "empirical_loss", "expected_loss", "generalization_error"),
    *("unseen_error", "majority_error", "log10_order_term", "log10_margin_bound"),
    *("log10_tight_bound", "compile_seconds", "train_seconds"),
)

# How each file that is derived from the runs begins. Any other file of that name is someone else's.
_DERIVED = {
    "results.csv": rb"\W*" + rb"\W+".join(name.encode() for name in FIRST_COLUMNS[:10]),
    "correlations.csv": rb"\W*dataset\W+decoder\W+factor\W+bound\W+error\W+tau\W",
    "summary.csv": rb"\W*dataset\W.{0,2000}\Wruns\W",
    "summary.tex": rb"% ReED sweep summary",
    "report.html": rb".{0,1000}<title>ReED sweep report</title>",
}

# "row" has the run's columns, "curve" its [epoch, loss] points, and "certificate" that record.
Record = dict[str, Any]


def as_table(records: list[Record]) -> pd.DataFrame:
    """An option that an earlier release lacked had its default."""
    defaults = reed_jax.Config().as_dict()
    table = pd.DataFrame([defaults | record["row"] for record in records])
    others = [name for name in table if name not in FIRST_COLUMNS]
    table = table.reindex(columns=[*FIRST_COLUMNS, *others])
    for name in {"parameters", "N_w", "d", "kept_epoch"} & set(table):
        table[name] = table[name].astype("Int64")
    return table.sort_values(list(FIRST_COLUMNS[:8]), kind="stable", ignore_index=True)


def _readable(record: Record, path: pathlib.Path) -> Record:
    if (version := int(record["format_version"])) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade reed_jax, or choose another --out."
        )
    return record


def _is_held(path: pathlib.Path) -> bool:
    """Whether the file may not even be read, so that nobody can tell whose it is."""
    try:
        path.open("rb").close()
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _replace(path: pathlib.Path, content: pd.DataFrame | str) -> bool:
    """Returns whether the file that is there could be replaced."""
    try:
        if isinstance(content, str):
            write_file(path, content.encode(errors="replace"))
        else:
            reed_jax.write_table(content, path, overwrite=True)
    except InputError as error:
        if isinstance(error.__cause__, PermissionError) and path.exists():
            return False
        raise
    return True


class Store:
    """Safe against a kill at any moment, and against other processes on the same folder."""

    def __init__(self, folder: str | os.PathLike[str], *, keeps_models: bool = False) -> None:
        self.folder = pathlib.Path(folder)
        self.keeps_models = keeps_models
        self._outdated = self.folder / "outdated"
        self._runs = self.folder / "runs"
        self._pack = self.folder / "runs.jsonl.gz"
        self.damaged: set[str] = set()  # the names of the files that were unreadable when last read
        self.stale: set[str] = set()  # those of the derived files that could not be replaced

    def check_derived(self) -> None:
        """Refuses a folder in which a table or the report would replace someone else's file."""
        for name, signature in _DERIVED.items():
            if not _is_held(self.folder / name):
                check_ours(self.folder / name, signature)

    def write_derived(self, name: str, content: pd.DataFrame | str) -> None:
        """Leaves a file that another program holds, as Excel does on Windows, and says so once."""
        path = self.folder / name
        if not _is_held(path) and _replace(path, content):
            self.stale.discard(name)
        elif name not in self.stale:
            self.stale.add(name)
            logging.getLogger("reed_jax").warning(
                "%s is open in another program or protected, so it is out of date. No run is lost: "
                "close it, and repeat the command.",
                path,
            )

    def create(self) -> None:
        self.check_derived()
        try:
            self._runs.mkdir(parents=True, exist_ok=True)
            (self.folder / ".locks").mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot make the folder {self.folder}: {error.strerror}. Choose another --out."
            ) from None

    def lock(self, name: str, *, wait: bool = True) -> contextlib.AbstractContextManager[bool]:
        """Yields whether it was free. The system releases it when its holder dies."""
        return file_lock(self.folder / ".locks" / name, wait=wait)

    def _read_file(self, path: pathlib.Path) -> Record | None:
        try:
            record = json.loads(path.read_text(encoding="utf-8"))
            _ = int(record["format_version"]), record["row"]["status"]
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, TypeError, RecursionError):
            if path.name not in self.damaged:
                logging.getLogger("reed_jax").warning("%s is damaged, so its run is missing.", path)
            self.damaged.add(path.name)
            return None
        self.damaged.discard(path.name)
        return _readable(record, path)

    def _files(self) -> dict[pathlib.Path, Record]:
        paths = sorted(self._runs.glob("*.json"), key=lambda path: path.stem)
        return {path: record for path in paths if (record := self._read_file(path))}

    def read(self, key: str) -> Record | None:
        """A run's own file is newer than its line in the pack."""
        if record := self._read_file(self._runs / f"{key}.json"):
            return record
        record = read_pack(self._pack).get(key)
        return record and _readable(record, self._pack)

    def model_folder(self, key: str) -> pathlib.Path:
        return self.folder / "models" / key

    def _status(self, key: str) -> str | None:
        record = self.read(key)
        return record["row"]["status"] if record else None

    def is_done(self, key: str) -> bool:
        """A run that diverged would diverge again; one that failed is tried again."""
        status = self._status(key)
        if status == "ok" and self.keeps_models:
            return (self.model_folder(key) / "manifest.json").is_file()
        return status not in (None, "failed")

    def write(self, key: str, record: Record) -> None:
        """Stores a run whose lock the caller holds. A failure never replaces a result."""
        if record["row"]["status"] == "failed" and self._status(key) == "ok":
            return
        content = json.dumps({"format_version": FORMAT_VERSION, **record})
        write_file(self._runs / f"{key}.json", content.encode())
        self.write_results()

    def set_aside(self, keys: list[str]) -> pathlib.Path:
        """Moves runs to a folder that no table reads, and returns that folder."""
        self.create()
        with self.lock("results"):
            for record in self.records():
                if (key := record["row"]["key"]) in keys:
                    write_file(self._outdated / f"{key}.json", json.dumps(record).encode())
            for path, record in self._files().items():
                if record["row"]["key"] in keys:
                    path.unlink()
            packed = read_pack(self._pack)
            if packed.keys() & keys:
                write_pack(self._pack, {k: x for k, x in packed.items() if k not in keys})
        self.write_results()
        return self._outdated

    def bring_back(self, keys: list[str]) -> None:
        """Undoes `set_aside`, for those of `keys` that are there."""
        for path in (self._outdated / f"{key}.json" for key in keys):
            if path.is_file() and self.read(path.stem) is None:
                with contextlib.suppress(FileNotFoundError):  # another process was quicker
                    path.replace(self._runs / path.name)

    def records(self) -> list[Record]:
        """Each run once. A copy, such as "KEY (1).json", counts only if KEY.json does not."""
        files = self._files()  # first, since packing removes a file only once it is in the pack
        found = {key: _readable(each, self._pack) for key, each in read_pack(self._pack).items()}
        for path, record in files.items():
            key = record["row"].get("key", path.stem)
            if path.stem == key or key not in found:
                found[key] = record
        return list(found.values())

    def pack(self) -> pathlib.Path:
        """Moves the runs into one compressed file. A failed run keeps its own, to be replaced."""
        with self.lock("results"):
            finished = [record for record in self.records() if record["row"]["status"] != "failed"]
            packed = {record["row"]["key"]: record for record in finished}
            write_pack(self._pack, packed)
            for path, record in self._files().items():
                if json.dumps(record) == json.dumps(packed.get(record["row"]["key"])):
                    path.unlink()
        return self._pack

    def write_results(self) -> list[Record]:
        """Rewrites the table of every run, and returns those runs."""
        with self.lock("results"):
            self.check_derived()
            records = self.records()
            self.write_derived("results.csv", as_table(records))
        return records

    @contextlib.contextmanager
    def claim(self, keys: list[str], *, wait: bool) -> Iterator[list[str]]:
        """Locks and yields those of `keys` that are still to do and that nobody else is running."""
        with contextlib.ExitStack() as locks:
            held = [key for key in sorted(keys) if locks.enter_context(self.lock(key, wait=wait))]
            yield [key for key in held if not self.is_done(key)]
