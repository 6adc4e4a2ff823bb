"""Reads a matrix of features from .npy, or from PyTorch's .pt without PyTorch."""

import pickletools
import zipfile
import zlib
from pathlib import Path

import numpy as np

from reed_jax.errors import InputError
from reed_jax.io.limits import check_unpacked

_STORAGES = {"torch HalfStorage": "<f2", "torch FloatStorage": "<f4", "torch DoubleStorage": "<f8"}
_INTEGERS = ("BININT", "BININT1", "BININT2", "LONG1")


def _read_tensor(path: Path) -> np.ndarray:
    """`torch.save` writes a zip of raw storage and a pickle, which is disassembled, never run.

    The integers of one matrix's pickle are: storage size, offset, two sizes and two strides.
    """
    with zipfile.ZipFile(path) as archive:
        check_unpacked(path, sum(e.file_size for e in archive.infolist()), path.stat().st_size)
        (pickled,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        (stored,) = (name for name in archive.namelist() if name.split("/")[-2:-1] == ["data"])
        steps = [(code.name, value) for code, value, _ in pickletools.genops(archive.read(pickled))]
        (dtype,) = (np.dtype(_STORAGES[value]) for _, value in steps if value in _STORAGES)
        storage = archive.read(stored)
    numbers = [value for code, value in steps if code in _INTEGERS and isinstance(value, int)]
    _, offset, rows, width, *strides = numbers
    if rows * width * dtype.itemsize > len(storage):
        raise ValueError("the matrix is larger than its storage")
    in_bytes = [stride * dtype.itemsize for stride in strides]
    return np.ndarray((rows, width), dtype, storage, offset * dtype.itemsize, in_bytes)


def read_features(path: Path, rows: int, meaning: str) -> np.ndarray:
    """float32 [rows, width]. `meaning` says what the rows stand for."""
    try:
        matrix = _read_tensor(path) if path.suffix == ".pt" else np.load(path, mmap_mode="r")
        matrix = np.array(matrix, np.float32, order="C")
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not one matrix of numbers. Save the matrix with numpy.save."
        ) from error
    if matrix.ndim != 2 or len(matrix) != rows or not matrix.size:
        raise InputError(f"{path} has shape {matrix.shape}, but needs {rows} rows: {meaning}.")
    bad = np.flatnonzero(~np.isfinite(matrix).all(axis=1))
    if bad.size:
        raise InputError(f"{path} has a value that is not finite for id {bad[0]}. Replace it.")
    return matrix
