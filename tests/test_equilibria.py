import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import expm

import chaosjax as cj


def test_henon_has_exactly_two_saddles():
    found = cj.equilibria(cj.systems.henon())
    np.testing.assert_allclose(found.points[:, 0], [0.631354, -1.131354], atol=1e-6)
    np.testing.assert_allclose(found.eigenvalues.prod(axis=1), -0.3)
    assert found.stability == ("saddle", "saddle") and found.residuals.max() < 1e-12
    with pytest.raises(ValueError, match="negative eigenvalue"):
        _ = found.continuous_jacobians


def test_rossler_has_an_inner_and_a_far_equilibrium():
    points = cj.equilibria(cj.systems.rossler()).points
    np.testing.assert_allclose(points[0], [0.007026, -0.035131, 0.035131], atol=1e-6)
    np.testing.assert_allclose(points[1:], [[5.693, -28.465, 28.465]], atol=1e-3)


@pytest.mark.parametrize(
    ("rho", "stable"), [(0.5, [True]), (13, [False, True, True]), (28, [False] * 3)]
)
def test_lorenz_against_the_closed_form(rho, stable):
    found = cj.equilibria(cj.systems.lorenz(rho=rho))
    assert sorted(found.stable) == stable
    side = np.sqrt(8 / 3 * max(rho - 1, 0))
    np.testing.assert_allclose(
        np.abs(found.points).max(axis=0), [side, side, max(rho - 1, 0)], atol=1e-9
    )
    np.testing.assert_allclose(found.eigenvalues.sum(axis=1), -41 / 3)


@pytest.mark.parametrize("field", [lambda x: x**2 + 1, lambda x: jnp.exp(-(x**2))])
def test_a_failed_search_finds_nothing(field):
    found = cj.equilibria(cj.Flow(field, [0.3], 0.01, substeps=1))
    assert found.points.shape == (0, 1) and "No equilibrium" in str(found)


def test_a_sampled_flow_gives_back_its_generator():
    generator = np.array([[0.1, -1.0], [1.0, -0.5]])
    system = cj.Map(lambda x, m: m @ x, [1, 0], expm(0.1 * generator), dt=0.1)
    found = cj.equilibria(system)
    np.testing.assert_allclose(found.continuous_jacobians, [generator], atol=1e-10)
    expected = np.sort_complex(np.linalg.eigvals(generator))
    np.testing.assert_allclose(np.sort_complex(found.continuous_eigenvalues[0]), expected)


def test_a_learned_root_far_from_the_data_is_left_out():
    model = cj.fit(
        cj.models.polynomial(1, 2), cj.simulate(cj.systems.logistic(3.7), 500, transient=50)
    )
    np.testing.assert_allclose(cj.equilibria(model).points, [[1 - 1 / 3.7]])
    everything = cj.equilibria(model, extrapolate=True)
    assert everything.extrapolated[np.abs(everything.points[:, 0]).argmin()]
    assert "left out" in str(cj.equilibria(model))


def test_a_block_map_keeps_only_constant_solutions():
    series = cj.simulate(cj.systems.logistic(3.9), 1000, transient=50)
    model = cj.fit(cj.models.multi_output_mlp(1, 12, outputs=2), series, horizon=2, budget=1)
    points = cj.equilibria(model).points[:, 0]  # the 2-cycle is a fixed point of the block too
    assert np.abs(points - (1 - 1 / 3.9)).min() < 1e-3
    assert not (np.abs(points[:, None] - np.array([[0.3590, 0.8974]])) < 0.01).any()
    assert cj.lyapunov(model, 20_000, k=1).exponents[0] == pytest.approx(0.495, abs=0.02)
