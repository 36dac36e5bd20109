"""Delay polynomials, which include next-generation reservoir computers."""

from collections.abc import Iterator

import jax

from ..core import checks
from ..core.pickling import record_call
from ..core.system import AbstractSystem
from .chebyshev import chebyshev
from .coordinates import drop_parameters, whitening
from .delay import Window
from .head import head
from .inputs import Inputs
from .levels import center_basis
from .ode import learned_flow
from .recipe import Recipe, Setting
from .survey import EXACT, Trial, embedding, front, survey


@record_call
def polynomial(
    lags: int | None = None, degree: int | None = None, *, continuous: bool = False
) -> Recipe:
    """A polynomial of total `degree` in the last `lags` rows, solved by least squares.

    If the degree is left to validation, lags that add nothing are dropped. With `continuous`, the
    polynomial is a vector field of the full state instead, of degree 2 unless given, and is
    fitted like a `neural_ode`.
    """
    lags, degree = (
        checks.optional_count("lags", lags, most=checks.MAX_LAGS),
        checks.optional_count("degree", degree, most=checks.MAX_WIDTH),
    )
    if checks.flag("continuous", continuous) and lags not in (None, 1):
        raise ValueError(f"A vector field sees only the current row, so `lags` cannot be {lags}.")

    def build(setting: Setting) -> Iterator[tuple[str, AbstractSystem]]:
        data = setting.data
        if continuous:
            basis = jax.device_put(chebyshev(data.training_rows, degree or 2))
            flow = learned_flow(setting, basis, len(basis.factors), linear_path=False)
            yield f"polynomial(degree={basis.degree}, continuous=True)", flow
            return
        sizes = [(lags or 0, degree or 0)]
        if not (lags and degree):
            # Without noise, redundant lags only add unstable directions.
            spare = not lags or (not setting.embedding.noisy and setting.embedding.lags <= lags)
            sizes = _promising(setting.trials if spare else survey(data, lags), degree)
            sizes = [(min(length, lags or length), power) for length, power in sizes]
        if data.moving_levels is not None and not degree:
            sizes = [(lags or setting.embedding.lags, 1)]
        for length, power in sizes:
            change = whitening if data.smooth.all() else drop_parameters
            inputs = Inputs(data, length, center_basis(change(data, length), data, length))
            known_count = 0 if data.inputs is None else data.inputs.shape[1]
            samples = inputs.samples(data, most=100_000)[0]
            basis = jax.device_put(chebyshev(samples, power, known_count))
            model = Window(inputs, head(setting, len(basis.factors), inputs, linear=False), basis)
            yield f"polynomial(lags={length}, degree={power})", model

    return Recipe("polynomial", build, linear=not continuous)


def _promising(trials: list[Trial], degree: int | None) -> list[tuple[int, int]]:
    """A few (lags, degree) for multi-step validation to choose between."""
    found = embedding(trials)
    if degree is not None:
        trials = [trial for trial in trials if trial.degree == degree]
        return [(lags, degree) for lags in {found.lags, *(t.lags for t in front(trials, 0.9)[-3:])}]
    if found.noisy:
        return [trial[:2] for trial in front(trials, 0.9)[-5:]]
    ladder = [trial for trial in trials if trial.lags == found.lags]
    exact = [trial for trial in ladder if trial.unexplained < EXACT]
    # Past the first exact degree the survey sees no gain, but validation still may.
    chosen = [t for t in exact if t.degree - exact[0].degree in (0, 1, 2, 4, 6)]
    chosen = chosen or [*front(ladder, 0.5)[-3:], min(trials, key=lambda t: t.unexplained)]
    return list(dict.fromkeys(trial[:2] for trial in chosen))
