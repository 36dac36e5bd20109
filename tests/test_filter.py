import jax.numpy as jnp
import numpy as np
import pytest

import chaosjax as cj
from chaosjax.core import kalman

OPTIMISED = True


@pytest.mark.parametrize("size", [3, 6])
@pytest.mark.parametrize("missing", [0, 7])
def test_against_a_textbook_kalman_filter(size, missing):
    rng = np.random.default_rng(size)
    matrix, rows = 0.5 * rng.normal(size=(size, size)), rng.normal(size=(21, 2))
    noise, kick = np.array([0.5, 0.2]), np.array([0.1, 0.3])
    system = cj.Observed(cj.Map(lambda x, m: m @ x, np.zeros(size), matrix), [0, 1])
    model = kalman.Filtered(system, jnp.array(noise), jnp.array(kick), jnp.array([2.0]), 20)

    seen, hidden = np.eye(2, size), np.zeros(size - 2)
    x, covariance = np.r_[rows[missing], hidden], np.diag(np.r_[noise, hidden + 2] ** 2)
    for row in rows[missing + 1 :]:
        x, covariance = (
            matrix @ x,
            matrix @ covariance @ matrix.T + np.diag(np.r_[kick, hidden] ** 2),
        )
        gain = covariance @ seen.T @ np.linalg.inv(seen @ covariance @ seen.T + np.diag(noise**2))
        x, covariance = x + gain @ (row - seen @ x), covariance - gain @ seen @ covariance
    np.testing.assert_allclose(cj.forecast(model, rows[missing:], 1).values[0], seen @ matrix @ x)


def test_the_true_lorenz_system_finds_the_noise_and_forecasts_further():
    clean = cj.simulate(cj.systems.lorenz(), 7000, transient=500)
    train, test = clean.with_noise(0.05).split(3000)
    model = cj.filtered(cj.systems.lorenz(), train)
    np.testing.assert_allclose(model.observation_noise, 0.05 * clean.values.std(axis=0), rtol=0.2)
    raw, smooth = (
        cj.evaluate(m, test, 700, truth=clean[3000:], stride=15).valid_time
        for m in (cj.systems.lorenz(), model)
    )
    assert smooth > 2 * raw


def test_a_large_state_is_filtered_in_its_leading_directions(henon_x):
    model = cj.fit(cj.models.esn(40, 8, spectral_radius=0.1, input_scale=0.3), henon_x[:1500])
    assert model.state_size > kalman.MAX_RANK
    train, test = henon_x[1500:2100].with_noise(0.01).split(150)
    raw, smooth = (
        cj.evaluate(m, test, 3, truth=henon_x[1650:2100], stride=2).rmse[-1]
        for m in (model, cj.filtered(model, train))
    )
    assert smooth < 0.9 * raw


def test_fitting_noisy_data_turns_to_a_filter_by_itself(henon_x):
    train, test = henon_x.with_noise(0.02).split(2000)
    model = cj.fit(cj.models.polynomial(2, 2), train)
    assert model.observation_noise[0] == pytest.approx(0.02 * henon_x.values.std(), rel=0.25)
    known = cj.filtered(cj.Observed(cj.systems.henon(), "x"), train)
    learned, bound = (cj.evaluate(m, test, 4, truth=henon_x[2000:]).rmse for m in (model, known))
    assert (learned < 1.15 * bound).all()
