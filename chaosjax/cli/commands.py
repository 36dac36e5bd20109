"""What each subcommand does. Tables go to standard output, and notes to standard error."""

import inspect
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .. import models, plot, systems
from ..analysis.intervals import intervals
from ..analysis.lyapunov import lyapunov as spectrum_of
from ..core.fitted import Fitted
from ..core.forecast import forecast as forecast_of
from ..core.history import series_for
from ..core.series import Series
from ..core.simulate import simulate as run_of
from ..experiments.backtest import Comparison, backtest
from ..experiments.diagnosis import diagnose as diagnosis_of
from ..plot.canvas import new_figure
from ..training.fit import VALIDATION
from ..training.fit import fit as fit_model
from ..training.update import update as update_model
from .failures import ExitStatus, exit_on_error, print_note
from .inputs import (
    drop_trailing_gaps,
    get_options,
    load_system,
    read_data,
    read_future,
    store_read_options,
)
from .outputs import write_interrupted_model, write_model, write_plot, write_table

MOST_PANELS = 8
FAMILIES = (
    "auto",
    "mlp",
    "multi_output_mlp",
    "lstm",
    "gru",
    "tcn",
    "attention",
    "polynomial",
    "esn",
    "potts",
    "lattice",
    "pde",
    "neural_ode",
)


def simulate(arguments: Namespace) -> None:
    """Run a preset system or a saved model."""
    if arguments.system in systems.__all__:
        system = _built(getattr(systems, arguments.system), dict(map(_setting, arguments.set)))
    elif arguments.set or not Path(arguments.system).is_file():
        raise ValueError(
            f"{arguments.system!r} is not one of the systems {', '.join(systems.__all__)}."
        )
    else:
        system = load_system(arguments.system)
    options = get_options(arguments, "x0", "dt", "transient", "noise", "seed")
    series = run_of(system, arguments.steps, **options)
    write_table(arguments, series.to_pandas())
    write_plot(arguments, lambda: plot.attractor(series))


def fit(arguments: Namespace) -> None:
    """Fit a model to a file, and save it."""
    if arguments.hidden and len(arguments.hidden) == 1:
        arguments.hidden = arguments.hidden[0]
    recipe = _built(getattr(models, arguments.family), get_options(arguments, "lags", "hidden"))
    parts = list(map(drop_trailing_gaps, read_data(arguments)))
    print(*parts[:3], sep="\n", file=sys.stderr)
    options = get_options(arguments, "horizon", "forcing", "budget", "seed", "checkpoint", "bounds")
    _train_and_save(arguments, lambda: fit_model(recipe, parts, **options))


def update(arguments: Namespace) -> None:
    """Fine-tune a saved model on a file that has new rows, and save it: by default in its place."""
    if not isinstance(model := load_system(arguments.model), Fitted):
        raise TypeError(f"{arguments.model} holds a system, not a fitted model.")
    parts = list(map(drop_trailing_gaps, read_data(arguments, model)))
    if all(_find_training_rows(model, part).all() for part in parts):
        print_note("the file has no new rows, so the model is unchanged.")
        return write_model(model, arguments.output)
    options = get_options(arguments, "budget", "seed")
    _train_and_save(arguments, lambda: update_model(model, parts, **options))


def forecast(arguments: Namespace) -> None:
    """Forecast the rows after the end of a file, with intervals."""
    model = None if arguments.model is None else load_system(arguments.model)
    for name in () if model is None else get_options(arguments, "budget", "checkpoint"):
        print_note(f"--{name} is unused, as a saved model is not refitted.")
    parts = read_data(arguments, model)
    if len(parts) > 1:
        print_note(f"the file has {len(parts)} recordings, of which the last is continued.")
    (history, known), steps = _split_at_origin(arguments, model, parts[-1]), arguments.steps
    if model is None:
        model = _fit_auto(arguments, list(map(drop_trailing_gaps, parts)))
    elif arguments.bounds and isinstance(model, Fitted):
        model = model.with_bounds(arguments.bounds)
    if arguments.levels or getattr(model, "calibration", None) is not None:
        result = intervals(model, history, steps, arguments.levels or 0.9, known=known)
    else:
        print_note("there are no intervals, as the model was not calibrated.")
        result = forecast_of(model, history, steps, known=known)
    write_table(arguments, result.to_pandas())
    write_plot(arguments, lambda: _panels(result, history))


def evaluate(arguments: Namespace) -> None:
    """Backtest a saved model beside the baselines."""
    model = load_system(arguments.model)
    parts = [
        series_for(model, drop_trailing_gaps(part), "series")
        for part in read_data(arguments, model)
    ]
    if (split := arguments.split) is None:
        parts, split = _select_unseen_rows(model, parts)
    comparison = backtest(
        model,
        parts,
        arguments.horizon,
        split=int(split) if 1 <= split < np.inf else split,
        allow_training_rows=True,  # Only --split leads to them, and then with a warning.
        **get_options(arguments, "stride", "levels"),
    )
    write_table(arguments, _tabulate_comparison(comparison), comparison)
    write_plot(arguments, comparison.plot)


def lyapunov(arguments: Namespace) -> None:
    """The Lyapunov exponents of a saved model."""
    model = load_system(arguments.model)
    if model.roles.driven and arguments.data is None:
        raise ValueError(
            "The model is driven by the calendar or by covariates: give a file as --along."
        )
    along = (
        None
        if arguments.data is None
        else list(map(drop_trailing_gaps, read_data(arguments, model)))
    )
    spectrum = spectrum_of(model, arguments.steps, arguments.k, along=along)
    write_table(arguments, spectrum.to_pandas(), spectrum)
    write_plot(arguments, spectrum.plot)


def diagnose(arguments: Namespace) -> None:
    """Say whether a column is chaotic, regular or stochastic."""
    if (parts := read_data(arguments))[0].channels > 1:
        print_note(f"diagnosing {parts[0].names[0]!r}; see --columns.")
    result = diagnosis_of(parts, **get_options(arguments, "periods", "seed"))
    write_table(arguments, result.to_pandas(), result)
    write_plot(arguments, result.plot)


def _train_and_save(arguments: Namespace, train: Callable[[], Fitted]) -> None:
    try:
        with exit_on_error(ExitStatus.UNSUITABLE_INPUT, ExitStatus.TRAINING_FAILED):
            model = train()
    except KeyboardInterrupt as interrupt:
        if (best := getattr(interrupt, "best", None)) is not None:
            write_interrupted_model(store_read_options(best, arguments), arguments.output)
        raise
    write_model(store_read_options(model, arguments), arguments.output)
    print(model)
    write_plot(arguments, lambda: plot.loss(model))


def _fit_auto(arguments: Namespace, parts: list[Series]) -> Fitted:
    # A short file cannot validate every step ahead. Its intervals are extended to the rest.
    horizon = min(arguments.steps, max(int(VALIDATION * max(map(len, parts)) / 2), 1))
    options = get_options(arguments, "budget", "seed", "checkpoint", "bounds")
    with exit_on_error(ExitStatus.UNSUITABLE_INPUT, ExitStatus.TRAINING_FAILED):
        model = fit_model(models.auto(), parts, horizon=horizon, **options)
    print(model, file=sys.stderr)
    return model


def _split_at_origin(
    arguments: Namespace, model: Any, series: Series
) -> tuple[Series, Series | None]:
    """Return the history, and the future of any known covariates, which may be the last rows."""
    observed = drop_trailing_gaps(series)
    if arguments.future and not series.known:
        raise ValueError("--future was given, but there are no covariates known ahead.")
    if series.known and not arguments.future:
        if len(observed) == len(series):
            raise ValueError(
                f"The future of {list(series.known)} is needed: extend the file, or give --future."
            )
        print_note(
            f"the last {len(series) - len(observed):,} rows give {list(series.known)} ahead."
        )
        return observed, series[len(observed) :]
    if len(observed) < len(series):
        print_note(
            f"the last {len(series) - len(observed):,} rows are blank, and are forecast across."
        )
    return series, read_future(arguments, model, list(series.known)) if series.known else None


def _find_training_rows(model: Any, series: Series) -> np.ndarray:
    if not isinstance(model, Fitted):
        return np.zeros(len(series), bool)
    return model.history.find_training_rows(series_for(model, series, "series", uneven=True).values)


def _select_unseen_rows(model: Any, parts: list[Series]) -> tuple[list[Series], float]:
    """Return the recordings to score and their split, after which no row is a training row."""
    masks = [_find_training_rows(model, part) for part in parts]
    if len(parts) == 1 and masks[0].any() and not masks[0][-1]:
        return parts, max(int(np.flatnonzero(masks[0])[-1]) + 1, model.context)
    parts = [
        part[: int(np.r_[mask, True].argmax())] for part, mask in zip(parts, masks, strict=True)
    ]
    if not (parts := [part for part in parts if len(part) > model.context]):
        raise ValueError(
            "The model was fitted to these very rows, so a score on them would flatter it. "
            "Fit it on the earlier part only, or give --split to score them all the same."
        )
    split = max(min(map(len, parts)) // 5, model.context)
    print_note(f"scoring from row {split:,}, as the baselines learn from the rows before it.")
    return parts, split


def _tabulate_comparison(comparison: Comparison) -> Any:
    """Return the RMSE and coverage at each step ahead, and in further columns over all steps."""
    frame = comparison.to_pandas()
    overall = {f"{name} overall": scores.overall_rmse for name, scores in comparison.scores.items()}
    for level, shares in comparison.coverage.get("model", {}).items():
        frame[f"coverage_{100 * level:g}"] = shares
        overall[f"coverage_{100 * level:g} overall"] = np.nanmean(shares)
    return frame.assign(**overall)


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, int(value) if value.isdigit() else float(value)
    except ValueError:
        raise ValueError(f"--set takes NAME=NUMBER, got {text!r}.") from None


def _built(function: Any, options: dict[str, Any]) -> Any:
    allowed = list(inspect.signature(function).parameters)
    if unknown := set(options) - set(allowed):
        raise ValueError(
            f"{function.__name__} takes {', '.join(allowed)}, but not {unknown.pop()}."
        )
    return function(**options)


def _panels(result: Any, history: Series) -> Any:
    """A panel for each of the first channels of a forecast."""
    draw: Any = plot.forecast if isinstance(result, Series) else plot.fan
    count = min(history.channels, MOST_PANELS)
    figure = new_figure(height=1.2 + 2.4 * count)
    for channel, ax in enumerate(figure.subplots(count, sharex=True, squeeze=False)[:, 0]):
        draw(result, history=history, channel=channel, ax=ax)
        ax.label_outer()
    return figure
