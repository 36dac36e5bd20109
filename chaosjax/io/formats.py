"""Files as tables, each format through its usual library."""

import importlib
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ..core.status import warn_caller
from .text import Table, read_text, require_size

KEYED_SUFFIXES = ".xlsx", ".npz", ".mat"
MIN_ROW_COUNT = 20
"""An array with fewer rows than this, and more columns, holds a channel in each row."""


def load_tables(path: Path, key: Any, names: list[Any], **options: Any) -> Table | list[Table]:
    """Return the table or tables of `path`. `names` and `options` are those of `read_text`."""
    suffix = path.suffix.lower()
    readers = {
        ".parquet": _read_parquet,
        ".wav": _read_wav,
        ".npy": _read_npy,
        ".npz": _read_npz,
        ".mat": _read_mat,
    }
    if key is not None and suffix not in KEYED_SUFFIXES:
        raise ValueError(f"`key` needs a file that ends in one of {KEYED_SUFFIXES}.")
    require_size(path.stat().st_size)
    try:
        if suffix != ".xlsx":
            return (
                readers[suffix](path, key)
                if suffix in readers
                else read_text(path, names, **options)
            )
        with tempfile.TemporaryDirectory() as directory:
            _write_sheet_as_text(path, key, text := Path(directory, "sheet.tsv"))
            return read_text(
                text, names, "utf-8", "\t", options["decimal"] or ".", options["header"]
            )
    except (ImportError, IsADirectoryError, MemoryError, PermissionError, ValueError, Warning):
        raise
    except Exception as error:  # A damaged file can fail anywhere in its library.
        raise ValueError(f"It cannot be read as {suffix or 'text'}: {error}") from None


def _write_sheet_as_text(path: Path, key: Any, output: Path) -> None:
    """Write a worksheet with tabs, since titles and notes surround its table as in a text."""
    import pandas as pd

    _require_package("openpyxl", "excel")
    _require_archive_size(path)
    with pd.ExcelFile(path, "openpyxl") as book:
        names = book.sheet_names
        if key is not None and key not in names:
            raise ValueError(f"There is no sheet {key!r}: its sheets are {names}.")
        if key is None and len(names) > 1:
            warn_caller(f"Of the sheets {names}, only the first is read. Give `key` for another.")
        cells: Any = pd.read_excel(book, key or 0, header=None, dtype=object, na_filter=False)
    cells.to_csv(output, sep="\t", header=False, index=False)


def _read_parquet(path: Path, _: Any) -> Table:
    import pandas as pd

    _require_package("pyarrow", "parquet")
    frame = pd.read_parquet(path, engine="pyarrow")
    if frame.index.name or not isinstance(frame.index, pd.RangeIndex):
        default = "time" if frame.index.dtype.kind == "f" else "index"
        frame = frame.reset_index(names=[name or default for name in frame.index.names])
    return _build_table({str(name): column for name, column in frame.items()})


def _read_wav(path: Path, _: Any) -> Table:
    from scipy.io import wavfile

    rate, samples = wavfile.read(path)
    return _build_table(dict(enumerate(samples.reshape(len(samples), -1).T)))._replace(dt=1 / rate)


def _read_npy(path: Path, _: Any) -> Table | list[Table]:
    return _convert_array(np.load(path, mmap_mode="r", allow_pickle=False))


def _read_npz(path: Path, key: Any) -> Table | list[Table]:
    _require_archive_size(path)
    with np.load(path, allow_pickle=False) as archive:
        return _convert_variables(dict(archive), key)


def _read_mat(path: Path, key: Any) -> Table | list[Table]:
    from scipy.io import loadmat

    variables = {}
    for name, value in loadmat(path, simplify_cells=True).items():
        fields = {f"{name}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {}
        variables |= fields or ({} if name.startswith("__") else {name: value})
    return _convert_variables({name: np.asarray(value) for name, value in variables.items()}, key)


def _convert_variables(variables: dict[str, np.ndarray], key: Any) -> Table | list[Table]:
    """Return the variable `key`, or else all as columns. A scalar `dt` gives the step."""
    dt = float(variables.pop("dt").item()) if np.size(variables.get("dt", [])) == 1 else None
    arrays = {name: array for name, array in variables.items() if array.size > 1}
    shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
    if key is not None and key not in arrays:
        raise ValueError(f"There is no array {key!r}: it has {shapes}.")
    if key is None and (scalars := [name for name in variables if name not in arrays]):
        warn_caller(f"The variables {scalars} are single values, and are left out.")
    tables: Any = {
        name: _convert_array(array) for name, array in arrays.items() if key in (None, name)
    }
    if len(tables) == 1 and isinstance(only := next(iter(tables.values())), list):
        return [table._replace(dt=dt) for table in only]
    if len({len(t.cells) if isinstance(t, Table) else name for name, t in tables.items()}) != 1:
        raise ValueError(
            f"Its arrays do not form one table: {shapes or 'none'}. Name one as `key`."
        )
    columns = {}
    for name, table in tables.items():
        for i, label in enumerate(table.names):
            label = label or (name if len(table.names) == 1 else f"{name}{i}")
            columns[label] = table.cells[i]
    return _build_table(columns)._replace(dt=dt)


def _convert_array(array: np.ndarray) -> Any:
    """Return a table or, for a cell array or an array of three axes, a list of them."""
    if array.dtype.names:
        return _build_table({name: array[name] for name in array.dtype.names})
    if array.dtype.kind == "O" or array.ndim == 3:
        return [_convert_array(np.asarray(part)) for part in array]
    if (array := array.squeeze()).ndim not in (1, 2) or array.dtype.kind == "c":
        raise ValueError(f"Expected real values on 1 to 3 axes, got {array.dtype} {array.shape}.")
    if array.ndim == 2 and len(array) < MIN_ROW_COUNT <= array.shape[1]:
        warn_caller(f"An array of shape {array.shape} is read as {len(array)} channels.")
        array = array.T
    return _build_table(dict(enumerate(array.reshape(len(array), -1).T)))


def _build_table(columns: dict[Any, Any]) -> Table:
    import pandas as pd

    cells = pd.DataFrame(
        {i: pd.Series(c).reset_index(drop=True) for i, c in enumerate(columns.values())}
    )
    cells.index += 1
    return Table(cells, [name if isinstance(name, str) else "" for name in columns])


def _require_archive_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        require_size(sum(member.file_size for member in archive.infolist()))


def _require_package(package: str, extra: str) -> None:
    try:
        importlib.import_module(package)
    except ImportError:
        message = f'This format needs {package}. Install it with: pip install "chaosjax[{extra}]"'
        raise ImportError(message) from None
