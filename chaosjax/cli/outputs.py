"""Writing a command's tables, figures and models."""

import itertools
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..core.files import OutputError, replacing, writable
from ..io.saving import save
from ..io.writing import escape_names, format_json, require_text_suffix
from .failures import ExitStatus, exit_on_error, print_note

STANDARD_OUTPUT = Path("-")


def require_safe_outputs(arguments: Namespace) -> None:
    """Checked before any work, so that a long fit is not lost to a mistyped path."""
    is_update = arguments.command == "update"
    inputs = "data", "future", "system", *["model"] * (not is_update)
    taken = [Path(path) for name in inputs if (path := getattr(arguments, name, None))]
    if is_update:
        arguments.output = arguments.output or arguments.model
    if arguments.output == Path("/dev/stdout"):
        arguments.output = STANDARD_OUTPUT
    if arguments.output and hasattr(arguments, "format"):
        require_text_suffix(arguments.output)
    for name in "output", "plot", "checkpoint":
        if (path := getattr(arguments, name, None)) == STANDARD_OUTPUT:
            if name != "output" or not hasattr(arguments, "format"):
                raise OutputError(
                    f"Only a table can go to standard output. Give --{name} a file name."
                )
        elif path is not None:
            target = writable(path)
            if any(
                target == t.resolve() or (target.exists() and t.exists() and target.samefile(t))
                for t in taken
            ):
                raise OutputError(
                    f"{path} is also an input or another output. Choose another name."
                )
            taken.append(path)
    if arguments.plot and arguments.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise OutputError(f"--plot must end in .png, .svg or .pdf, got {arguments.plot}.")


def write_table(arguments: Namespace, frame: Any, summary: object = None) -> None:
    """Write `frame` as CSV or JSON where that is asked for. A reader gets `summary`, or `frame`."""
    path = arguments.output or (arguments.format and STANDARD_OUTPUT)
    if summary is not None:
        print(summary, file=sys.stderr if path == STANDARD_OUTPUT else sys.stdout)
    if not path:
        if summary is None:
            print(frame.reset_index(allow_duplicates=True).astype(str).to_string(index=False))
        return
    is_json = (arguments.format or path.suffix.lower()[1:]) == "json"
    text = format_json(frame) if is_json else escape_names(frame).to_csv(lineterminator="\n")
    with exit_on_error(ExitStatus.OUTPUT_FILE):
        if path == STANDARD_OUTPUT:
            print(text, end="", flush=True)
            return
        with replacing(path) as file:
            file.write(text.encode())


def write_plot(arguments: Namespace, draw: Callable[[], Any]) -> None:
    if arguments.plot:
        import matplotlib

        matplotlib.use("Agg")
        figure = draw()
        with exit_on_error(ExitStatus.OUTPUT_FILE), replacing(arguments.plot) as file:
            figure.savefig(file, format=arguments.plot.suffix[1:].lower(), dpi=120)


def write_model(model: Any, path: Path) -> None:
    """Save `model` to `path`. If that fails, it is saved to the temporary directory instead."""
    with exit_on_error(ExitStatus.OUTPUT_FILE):
        try:
            save(model, path)
        except (OSError, OutputError) as error:
            spare = Path(tempfile.mkdtemp(prefix="chaosjax-"), path.name)
            save(model, spare)
            raise OutputError(f"Cannot write {path}: {error}. The model is in {spare}.") from None


def write_interrupted_model(model: Any, path: Path) -> None:
    """Save an unfinished `model` to `path` or, if that exists, beside it."""
    names = (f"{path.stem}.interrupted{i or ''}{path.suffix}" for i in itertools.count())
    free = next(p for p in itertools.chain([path], map(path.with_name, names)) if not p.exists())
    write_model(model, free)
    print_note(f"interrupted. The best model so far is in {free}.")
