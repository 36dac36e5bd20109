"""The exit status for each cause of failure."""

import contextlib
import enum
import re
import sys
from collections.abc import Iterator
from typing import NoReturn

from ..core.files import OutputError
from ..core.status import BlowUpWarning, CollapseError, DivergenceError, FitError

_OPTIONS = (
    "missing|dayfirst|decimal|separator|timezone|encoding|header|key|columns|time|known|"
    "horizon|lags|steps|bounds|split"
)


class ExitStatus(enum.IntEnum):
    """1 is left to Python, for an error that chaosjax did not foresee."""

    USAGE = 2
    DATA_FILE = 3
    MODEL_FILE = 4
    OUTPUT_FILE = 5
    UNSUITABLE_INPUT = 6
    TRAINING_FAILED = 7
    RUN_FAILED = 8
    INTERRUPTED = 130
    BROKEN_PIPE = 141


class CommandFailure(SystemExit):
    """An exit with a status, whose text is the message that was printed."""

    def __init__(self, status: ExitStatus, message: str) -> None:
        super().__init__(message)
        self.code = int(status)


def exit_with(status: ExitStatus, message: object) -> NoReturn:
    line = f"chaosjax: error: {spell_as_options(' '.join(str(message).split()))}"
    print(line, file=sys.stderr)
    raise CommandFailure(status, line)


def print_note(message: object) -> None:
    print(f"chaosjax: {spell_as_options(str(message))}", file=sys.stderr)


@contextlib.contextmanager
def exit_on_error(
    status: ExitStatus, divergence: ExitStatus = ExitStatus.RUN_FAILED
) -> Iterator[None]:
    """Exit with `divergence` if a run or a fit fails, and with `status` on any other bad input."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OutputError as error:
        exit_with(ExitStatus.OUTPUT_FILE, error)
    except (BlowUpWarning, CollapseError, DivergenceError, FitError) as error:
        exit_with(divergence, error)
    except (ImportError, OSError, TypeError, ValueError) as error:
        exit_with(status, error)


def spell_as_options(message: str) -> str:
    """Return the library's advice with its arguments spelled as command-line options."""
    message = re.sub(r"\b(missing|time)=\[\]", r"--\1 alone", message)
    message = re.sub(
        r"\b(dayfirst|header)=(True|(False))", lambda m: f"--{'no-' * bool(m[3])}{m[1]}", message
    )
    return re.sub(rf"`({_OPTIONS})`|\b({_OPTIONS})=", lambda m: f"--{m[1] or m[2] + ' '}", message)
