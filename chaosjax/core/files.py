"""Writing a file so that a failure leaves the old one whole, and archives of arrays."""

import contextlib
import errno
import io
import json
import math
import os
import re
import shutil
import tempfile
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np


class OutputError(ValueError):
    """A path cannot be written to."""


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on disk."""
    target = _resolve_output(path)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def writable(path: str | os.PathLike[str]) -> Path:
    """Return `path` resolved, once a trial file shows that it can be written."""
    target = _resolve_output(path)
    try:
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, "the file is read-only")
        with tempfile.TemporaryFile(dir=target.parent, buffering=0) as file:
            file.write(bytes(4096))
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror}.") from None
    return target


def _resolve_output(path: str | os.PathLike[str]) -> Path:
    target = Path(path).resolve()
    if re.fullmatch(r"/dev/(std\w+|fd/\d+)|/proc/\w+/fd/\d+", os.path.abspath(path)):
        raise OutputError(f"Cannot write {path}: that would replace the file behind the stream.")
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise OutputError(
            f"Cannot write {path}: it must name a plain file in a folder that exists."
        )
    return target


def write_archive(
    file: BinaryIO, description: str, text: str, arrays: Mapping[str, np.ndarray]
) -> None:
    """An uncompressed zip of one JSON `text` and `.npy` arrays."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(description), text)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def read_archive(file: BinaryIO, description: str) -> tuple[Any, dict[str, np.ndarray]]:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > os.fstat(file.fileno()).st_size:
            raise ValueError("its members are compressed or overlap")
        header = json.loads(archive.read(description))
        arrays = (member.filename for member in members if member.filename.endswith(".npy"))
        return header, {name.removesuffix(".npy"): _array(archive.read(name)) for name in arrays}


def _array(content: bytes) -> np.ndarray:
    """A `.npy` array, which takes no more memory than its bytes, whatever its header declares."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    values = np.frombuffer(content, dtype, math.prod(shape), stream.tell())
    return values.reshape(shape, order="F" if fortran else "C")
