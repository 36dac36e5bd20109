"""The arguments of each subcommand."""

import argparse
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from .. import systems
from ..core.status import BlowUpWarning
from . import commands
from .cache import enable_cache, remove_damaged_entry
from .failures import ExitStatus, exit_on_error, exit_with, print_note
from .outputs import require_safe_outputs

_FILES = {
    "data": "a text table, or .xlsx, .parquet, .npy, .npz, .mat or .wav",
    "model": "a saved model",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        exit_with(ExitStatus.USAGE, f"{message} (see {self.prog} --help)")


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    try:
        with exit_on_error(ExitStatus.UNSUITABLE_INPUT), warnings.catch_warnings():
            require_safe_outputs(arguments)
            if argv is None:
                enable_cache()
            warnings.showwarning = _show_warning
            warnings.simplefilter("error", BlowUpWarning)
            warnings.filterwarnings("always", "Error reading persistent compilation cache")
            arguments.run(arguments)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        sys.exit(ExitStatus.BROKEN_PIPE.value)
    except KeyboardInterrupt:
        sys.exit(ExitStatus.INTERRUPTED.value)


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    if not remove_damaged_entry(str(message)):
        print_note(message)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="chaosjax", description="Simulate, fit, forecast and analyse series.")
    subparsers = parser.add_subparsers(required=True, metavar="command")

    def command(run: Callable[[Any], None], *files: str, table: bool = True) -> Callable[..., Any]:
        sub = subparsers.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        sub.set_defaults(run=run, command=run.__name__)
        for name in files:
            sub.add_argument(name, type=Path, help=_FILES[name])
        output = "the table to write, or - for standard output" if table else "the model to write"
        sub.add_argument("-o", "--output", type=Path, required=run is commands.fit, help=output)
        if table:
            sub.add_argument("--format", choices=["csv", "json"], help="by default, by the suffix")
        sub.add_argument("--plot", type=Path, help="a figure to write")
        return sub.add_argument

    add = command(commands.simulate)
    add("system", help=f"a saved model, or one of: {', '.join(systems.__all__)}")
    add("--steps", type=int, default=10_000)
    add("--set", nargs="+", default=[], metavar="NAME=VALUE", help="parameters, such as rho=28")
    add("--x0", nargs="+", type=float)
    add("--dt", type=float)
    add("--transient", type=int, default=0)
    add("--noise", type=float, help="observation noise, in standard deviations")
    add("--seed", type=int, default=0)

    add = command(commands.fit, "data", table=False)
    _reading(add, new=True)
    add("--model", dest="family", choices=commands.FAMILIES, default="auto")
    add("--lags", type=int)
    add("--hidden", type=int, action="append", help="units; repeat it for each layer of a stack")
    add("--forcing")
    add("--horizon", type=int, help="the steps ahead that matter")
    _training(add)

    add = command(commands.update, "model", "data", table=False)
    _reading(add)
    add("--budget", type=float, help="training allowed, in nominal seconds")
    add("--seed", type=int, default=0)

    add = command(commands.forecast)
    add(
        "files",
        nargs="+",
        type=Path,
        metavar="[MODEL] DATA",
        action=_ModelAndData,
        help="without a model, `auto` is fitted first",
    )
    _reading(add, new=True)
    add("--steps", type=int, required=True)
    add("--levels", nargs="*", type=float, help="of the prediction intervals; 0.9 where calibrated")
    add("--future", type=Path, help="a file of the known covariates ahead, if DATA does not go on")
    _training(add)

    add = command(commands.evaluate, "model", "data")
    _reading(add)
    add("--horizon", type=int, required=True)
    add(
        "--split",
        type=float,
        help="a fraction or a number of rows; by default, where the model's data ended",
    )
    add("--stride", type=int)
    add("--levels", nargs="+", type=float, help="of the intervals whose coverage is to be measured")

    add = command(commands.lyapunov, "model")
    add("--along", dest="data", type=Path, help="a file that supplies a driven model's inputs")
    _reading(add)
    add("--steps", type=int, default=100_000)
    add("-k", type=int, help="the number of exponents")

    add = command(commands.diagnose, "data")
    _reading(add)
    add("--periods", nargs="*", help="known cycles to take out: in the units of dt, or like 7D")
    add("--seed", type=int, default=0)
    return parser


class _ModelAndData(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        if len(values) > 2:
            parser.error("expected at most two files: a model and the data")
        namespace.model, namespace.data = [None, *values][-2:]


def _parse_bound(text: str) -> float | None:
    return None if text.lower() == "none" else float(text)


def _reading(add: Callable[..., Any], new: bool = False) -> None:
    add("--columns", nargs="+", help="the channels: names, or positions from 0")
    add("--time", nargs="*", help="the time columns")
    if new:
        add("--covariates", nargs="+", help="columns known only up to the present")
        add("--known", nargs="+", help="columns also known ahead")
    add("--missing", nargs="*", help="markers of missing values")
    add("--dt", type=float, help="the time between rows, if the file does not say")
    add("--dayfirst", action=argparse.BooleanOptionalAction)
    add("--header", action=argparse.BooleanOptionalAction)
    add("--key", help="the sheet of a workbook, or the array of a .npz or .mat file")
    for name in "timezone", "decimal", "separator", "encoding":
        add(f"--{name}")


def _training(add: Callable[..., Any]) -> None:
    add(
        "--bounds",
        nargs=2,
        type=_parse_bound,
        metavar=("LOW", "HIGH"),
        help="of the forecasts, such as: 0 none",
    )
    add("--checkpoint", type=Path, help="a file from which the same command can resume")
    add("--budget", type=float, help="training allowed, in nominal seconds")
    add("--seed", type=int, default=0)
