"""A failed fit is repeated, refused, or says so."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import chaosjax as cj
from chaosjax.models.ensembles import Ensemble

OPTIMISED = True
M, S = cj.models, cj.systems


@pytest.fixture(scope="module")
def poor_model(henon_x):
    return cj.fit(M.polynomial(1, 1), henon_x[:500], horizon=2, forcing="teacher", steps=1)


def test_a_poor_model_says_so_when_printed_and_loaded(poor_model, tmp_path):
    cj.save(poor_model, tmp_path / "model")
    for model in poor_model, cj.load(tmp_path / "model"):
        assert "no better than" in str(model) and "NMSE is 0.8" in str(model)


@pytest.mark.filterwarnings("error::chaosjax.ModelWarning")
@pytest.mark.parametrize(
    "analyse",
    [
        cj.lyapunov,
        cj.equilibria,
        cj.poincare,
        cj.return_map,
        cj.cobweb,
        cj.finite_time_exponents,
        cj.covariant_vectors,
        lambda model: cj.periodic_orbits(model, 2),
        lambda model: cj.simulate(model, 5),
        lambda model: cj.scorecard(model, S.henon()),
    ],
)
def test_a_poor_model_says_so_when_analysed(poor_model, analyse):
    with pytest.raises(cj.ModelWarning, match="no better than"):
        analyse(poor_model)


def test_a_known_input_is_not_clipped_and_extrapolation_is_reported():
    runs = [
        cj.Series(cj.simulate(S.logistic(r), 200, transient=50), known={"r": np.full(200, r)})
        for r in (3.6, 3.7, 3.8, 3.9)
    ]
    model = cj.fit(M.polynomial(), runs)
    assert not model.history.defects
    with warnings.catch_warnings(action="error"):
        cj.forecast(model, runs[0], 15, known={"r": np.full(15, 3.65)})
    with pytest.warns(cj.ModelWarning, match="'r' reaches 2.9"):
        run = cj.forecast(model, runs[0], 15, known={"r": np.full(15, 2.9)})
    expected = cj.simulate(S.logistic(2.9), 16, x0=runs[0].values[-1]).values[1:]
    np.testing.assert_allclose(run.values, expected, atol=1e-8)
    with pytest.warns(cj.ModelWarning, match="reaches -0.5 in the history"):
        cj.forecast(model, cj.Series([-0.5], known={"r": [3.7]}), 1, known={"r": [3.7]})


@pytest.mark.parametrize(("units", "trend"), [(200, 0), (500, 1e-4)])
def test_a_reservoir_whose_closest_fit_is_unstable_stays_bounded(units, trend):
    rows = cj.simulate(S.mackey_glass(), 2000, transient=500).values
    rows = rows + trend * np.arange(2000)[:, None]
    model = cj.fit(M.esn(units), rows)
    assert np.abs(cj.forecast(model, rows, 1000).values - 1).max() < 1
    assert "escaped in a long free run" in str(model)


def test_a_growing_series_is_still_continued():
    rows = 1.01 ** np.arange(320.0)
    model = cj.fit(M.polynomial(1, 1), rows[:300])
    with pytest.warns(cj.ModelWarning, match="extrapolating"):
        np.testing.assert_allclose(cj.forecast(model, rows[:300], 20).values[:, 0], rows[300:])
    assert "leaves the range" in str(model)


def test_lorenz_is_found_from_a_poor_start():
    x = cj.simulate(S.lorenz(), 2000, transient=1000, noise=0.1, seed=1)["x"]
    params = cj.fit(cj.Observed(S.lorenz(20, 50, 5), "x"), x).system.system.system.params
    assert params == pytest.approx({"sigma": 10, "rho": 28, "beta": 8 / 3}, rel=0.05)


def test_equations_that_cannot_explain_the_data_are_refused():
    wave = np.sin(np.arange(200.0))
    with pytest.raises(cj.FitError, match="worse than a linear model") as error:
        cj.fit(cj.Map(lambda x, a: a * x, 0.5, 0.5), wave, horizon=1, budget=0.1)
    assert error.value.best.system.params == pytest.approx(np.cos(1), abs=0.02)


def test_a_fit_refines_its_steps_when_the_parameters_outgrow_them():
    flow = cj.Flow(lambda x, rate: -rate * x, 1.0, 0.2, 0.1)
    data = [start * np.exp(-8 * 0.2 * np.arange(3)) for start in np.linspace(1, 2, 20)]
    model = cj.fit(flow, data, horizon=1, optimizer="lm")
    assert model.system.params == pytest.approx(8, rel=1e-4)
    assert model.system.is_adaptive


def compute_pulse(s, params):
    return jnp.array([jnp.where(s[1] < params["T"], 1, 0) - params["k"] * s[0], 1.0])


def test_a_parameter_without_a_gradient_is_named_and_the_others_are_found():
    """The validation rows, long after the pulse, depend on `T` even less."""

    def build(T, k):
        def rule(s, p):
            return s + 0.1 * compute_pulse(s, {"T": p["both"][0], "k": p["both"][1]})

        return cj.Map(rule, [0, 0], {"both": np.array([T, k])})

    data = cj.simulate(build(T=1.05, k=1), 100)
    with pytest.warns(cj.ModelWarning, match=r"zero for `params\['both'\]\[0\]`, which"):
        model = cj.fit(build(T=1.09, k=2), data, horizon=1, optimizer="lm")
    np.testing.assert_allclose(model.system.params["both"], [1.09, 1], rtol=1e-6)


def test_an_adaptive_flow_has_a_gradient_in_the_time_of_a_jump():
    def run_to_end(T):
        flow = cj.Flow(compute_pulse, [0, 0], 0.2, {"T": T, "k": 1})
        return cj.simulate(flow, 11).values[-1, 0]

    assert jax.grad(run_to_end)(1.5) == pytest.approx(np.exp(-0.5), rel=1e-5)


def test_a_filter_improves_an_ensemble_and_keeps_its_spread():
    noisy = cj.simulate(S.henon(), 400, transient=50, noise=0.03)
    ensemble = Ensemble([S.henon(a=1.39), S.henon(a=1.41)])
    filtered = cj.filtered(ensemble, noisy)
    errors = [cj.evaluate(m, noisy[200:], 2).model.nmse[1] for m in (ensemble, filtered)]
    assert errors[1] < 0.7 * errors[0]
    spread = filtered.spread(filtered.step(filtered.initial))
    assert spread[0] == pytest.approx(0.01 * filtered.initial.y[0] ** 2)


@pytest.mark.parametrize(
    ("optimizer", "bound"), [(optax.MultiSteps(optax.adam(0.03), 2), 0.05), (optax.lbfgs(), 1e-4)]
)
def test_wrapped_and_line_search_optimisers_converge(henon_x, optimizer, bound):
    model = cj.fit(M.mlp(2, 8), henon_x[:500], optimizer=optimizer, steps=600, horizon=1)
    assert model.history.validation.min() < bound
