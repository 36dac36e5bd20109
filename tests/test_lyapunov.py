import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import chaosjax as cj

OPTIMISED = True
S = cj.systems


@pytest.mark.parametrize(
    ("system", "expected", "rounding"),
    [
        (S.logistic(4.0), [np.log(2)], 1e-5),
        (S.logistic(3.91), [0.491], 1e-3),
        (S.logistic(3.7), [0.355], 1e-3),
        (S.henon(), [0.41922, -1.62319], 1e-5),
        (S.generalized_henon(3), [0.275, 0.257, -4.038], 1e-3),
        (S.lorenz(), [0.9056, 0, -14.5723], 1e-4),
        (S.rossler(), [0.0714, 0, -5.3943], 1e-4),
        (S.ikeda(), [0.508, -0.718], 1e-3),
        (S.thomas(), [0.035, 0, -0.575], 1e-3),
    ],
)
def test_reference_spectra(system, expected, rounding):
    result = cj.lyapunov(system, 500_000)
    assert (np.abs(result.exponents - np.array(expected)) < 4 * result.stderr + rounding).all()
    assert result.stderr.max() < 0.004


def test_ten_dimensional_henon():
    exponents = np.asarray(cj.lyapunov(S.generalized_henon(10), 400_000).exponents)
    np.testing.assert_allclose(exponents[[0, 8, 9]], [0.063, 0.054, -4.039], atol=2e-3)
    assert exponents.sum() == pytest.approx(np.log(0.03))


@pytest.mark.parametrize("steps", [2, 37, 1003])
def test_every_step_is_counted(steps):
    x = cj.simulate(S.logistic(3.7), steps).values[:, 0]
    assert cj.lyapunov(S.henon(), steps).exponents.sum() == pytest.approx(np.log(0.3))
    if steps < 50:
        exponent = cj.lyapunov(S.logistic(3.7), steps, transient=0).exponents[0]
        assert exponent == pytest.approx(np.log(np.abs(3.7 * (1 - 2 * x))).mean(), abs=1e-7)


def linear(x, matrix):
    return matrix @ x


@given(st.integers(0, 10**6), st.floats(1, 12))
def test_a_linear_map_has_the_logs_of_its_eigenvalues(seed, gap):
    rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3)))[0]
    logs = np.array([-0.1, -0.1 - gap / 2, -0.1 - gap])
    system = cj.Map(linear, [1, 1, 1], rotation @ np.diag(np.exp(logs)) @ rotation.T)
    np.testing.assert_allclose(cj.lyapunov(system, 400).exponents, logs, atol=1e-6)


def test_top_k_and_the_dimension():
    whole, top = cj.lyapunov(S.lorenz()), cj.lyapunov(S.lorenz(), k=1)
    assert top.exponents[0] == pytest.approx(0.9056, abs=0.02)
    assert whole.kaplan_yorke == pytest.approx(2.062, abs=2e-3)
    assert "2.06" in str(whole) and "needs a larger k" in str(top)
    with pytest.raises(ValueError, match="3 dimension"):
        cj.lyapunov(S.lorenz(), k=4)


def test_singular_jacobians():
    first, second = cj.lyapunov(S.henon(a=0.5, b=0.0), 1000).exponents
    assert first == pytest.approx(np.log(3**0.5 - 1))  # the slope at the stable fixed point
    assert second == -np.inf
    assert cj.lyapunov(S.logistic(2.0), 1000, x0=0.5).exponents[0] == -np.inf
    through_the_peak = cj.lyapunov(S.logistic(3.91), x0=0.5).exponents[0]
    assert through_the_peak == pytest.approx(0.491, abs=0.01)


def test_the_standard_error_matches_the_scatter_of_runs():
    starts = jnp.linspace(0.1, 0.3, 100)[:, None] * jnp.ones((1, 2))
    runs = jax.vmap(lambda x0: cj.lyapunov(S.henon(), 10_000, x0=x0))(starts)
    assert runs.stderr[:, 0].mean() == pytest.approx(runs.exponents[:, 0].std(), rel=0.25)


def test_a_sweep_marks_the_member_that_escapes():
    sweep = jax.vmap(lambda a: cj.lyapunov(S.henon(a), 20_000))(jnp.array([1.4, 3.0]))
    assert sweep.status.tolist() == [cj.Status.OK, cj.Status.DIVERGED]
    assert sweep.exponents[0, 0] == pytest.approx(0.419, abs=0.01)
    with pytest.raises(cj.DivergenceError):
        cj.lyapunov(S.henon(3.0), 20_000)


def test_the_exponent_differentiates():
    slope = jax.grad(lambda r: cj.lyapunov(S.logistic(r), 200).exponents[0])(2.8)
    assert slope == pytest.approx(1 / 0.8)  # of log|2 - r|


def test_float32_keeps_the_small_exponent():
    result = cj.lyapunov(S.lorenz(), dtype="float32")
    assert result.exponents.dtype == np.float32
    np.testing.assert_allclose(result.exponents, [0.9056, 0, -14.5723], atol=0.03)


def test_an_exponent_is_differentiable_in_a_variable_that_the_rule_closes_over():
    def exponent(r):
        return cj.lyapunov(cj.Map(lambda x: r * x * (1 - x), 0.3), 40, transient=200).exponents[0]

    assert jax.jit(jax.grad(exponent))(2.5) == pytest.approx(1 / (2.5 - 2))
