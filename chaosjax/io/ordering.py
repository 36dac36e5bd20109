"""Whether a file's rows are in order of time."""

from typing import Any

import numpy as np

from ..core.status import warn_caller


def order_rows(times: Any, values: np.ndarray, lines: Any, zone: str | None) -> tuple[Any, Any]:
    """Return increasing times and their values: in the file's order, or in its exact reverse."""
    import pandas as pd

    def get_steps() -> np.ndarray:
        return np.diff(getattr(times, "asi8", times))

    if np.sign(steps := get_steps()).sum() < 0:
        times, values, lines = times[::-1], values[::-1], lines[::-1]
    if zone is not None and isinstance(times, pd.DatetimeIndex):
        times = _localize(times, zone)
    if (zone or steps.min(initial=1) <= 0) and (steps := get_steps()).min(initial=1) <= 0:
        is_new = ~pd.DataFrame(values).assign(time=times).duplicated().to_numpy()
        if len(repeats := lines[~is_new]):
            warn_caller(f"{len(repeats)} repeated row(s) are read once, from line {min(repeats)}.")
        times, values, lines = times[is_new], values[is_new], lines[is_new]
        steps = get_steps()
    for i in [*np.flatnonzero(steps <= 0)[:1], *_find_outlying_end(times, steps)]:
        fault, advice = {
            -1: ("are out of order", "or give time=[] if they are no times"),
            0: (
                "have the same time",
                "name every `time` column, or give `timezone` for summer time",
            ),
            1: ("are far apart", "or add a line without values for a time between them"),
        }[int(np.sign(steps[i]))]
        pair = "Lines {} and {}".format(*sorted(lines[i : i + 2]))
        raise ValueError(f"{pair} {fault}: {times[i]} and {times[i + 1]}. Mend that, {advice}.")
    return times, values


def _find_outlying_end(times: Any, steps: np.ndarray) -> list[int]:
    """Return the step to a first or last time that was mistyped, which leaves the rows in order."""
    if len(steps) < 5 or (depth := min(end := int(steps.argmax()), len(steps) - 1 - end)) > 2:
        return []
    if steps[end] <= 8 * max(steps[:end].max(initial=0), steps[end + 1 :].max(initial=0)):
        return []
    if not isinstance(times, np.ndarray):  # a month for one row, or a year for up to three
        return [end] if (times[end + 1] - times[end]).days >= (300 if depth else 27) else []
    is_years = 1000 <= np.median(times) <= 2200 and 0.08 < steps.min() <= 1
    return [end] if is_years or 2 * steps[end] > steps.sum() else []


def _localize(times: Any, zone: str) -> Any:
    try:
        if times.tz is None and times.is_normalized:
            return times.tz_localize(zone, np.ones(len(times), bool), "shift_forward")
        return times.tz_convert(zone) if times.tz else times.tz_localize(zone, "infer")
    except Exception as error:  # pandas raises each time zone library's own errors.
        raise ValueError(f"The times do not fit the time zone {zone!r}: {error}") from None
