"""Every preset against the exponents in its docstring, and against independent facts."""

import re

import jax
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import chaosjax as cj

OPTIMISED = True
S = cj.systems
CHAOTIC = sorted(set(S.__all__) - {"drifting_logistic", "post_nonlinear"})
VOLUME_RATES = {
    "cat_map": 0,
    "chen": -10,
    "double_pendulum": 0,
    "duffing": -0.25,
    "duffing_map": np.log(0.2),
    "forced_pendulum": -0.5,
    "halvorsen": -3.81,
    "hyperchaotic_lorenz": -44 / 3,
    "jerk": -0.6,
    "lorenz96": -40,
    "lozi": np.log(0.5),
    "rucklidge": -3,
    "sprott_b": -1,
    "standard_map": 0,
    "tent": np.log(1.9),
}


def test_there_are_thirty():
    assert len(CHAOTIC) >= 30


@pytest.mark.parametrize("name", CHAOTIC)
def test_the_stated_spectrum_and_the_sum_rule(name):
    preset = getattr(S, name)
    stated = re.search(r"Exponents? ([-\d., ]+) \(", preset.__doc__)[1]
    stated, system = np.array(stated.split(","), float), preset()
    equations = len(stated) == system.state_size or name == "lorenz96"
    steps = 20_000 if system.state_size >= 40 or name == "double_pendulum" else 100_000
    result = cj.lyapunov(system, steps, None if equations else len(stated))
    allowed = 4 * result.stderr[: len(stated)] + 0.02 * (np.abs(stated) + stated[0])
    assert (np.abs(result.exponents[: len(stated)] - stated) < allowed).all(), result
    checks = result.checks
    assert not equations or checks["sum rule"].passed, result
    assert not system.continuous or checks["zero exponent"].passed, result
    if name in VOLUME_RATES:
        assert result.exponents.sum() == pytest.approx(VOLUME_RATES[name], rel=1e-3, abs=3e-3)
    if name == "lorenz96":
        assert (result.exponents > 0.012).sum() == 13


def test_the_double_pendulum_keeps_its_energy_and_its_angles_in_range():
    a, b, da, db = cj.simulate(S.double_pendulum(), 5000).values.T
    energy = da**2 + db**2 / 2 + da * db * np.cos(a - b) - 9.81 * (2 * np.cos(a) + np.cos(b))
    assert np.ptp(energy) < 1e-5 and 3 < np.abs(b).max() <= np.pi


def test_a_delay_equation_matches_its_solution_by_steps():
    """x' = -x(t - 1) from x = 1 is 1 - t + (t - 1)² / 2 - (t - 2)³ / 6 on 2 < t < 3."""
    for dt in 0.01, 0.013:
        run = cj.simulate(cj.Delayed(lambda x, past, _: -past, 1, dt, 1), 220)
        t = run.time[-1]
        assert run.values[-1, 0] == pytest.approx(
            1 - t + (t - 1) ** 2 / 2 - (t - 2) ** 3 / 6, abs=1e-5
        )


def test_a_delay_can_be_swept_up_to_its_bound():
    def run(tau):
        return cj.simulate(S.mackey_glass(tau, longest=20), 60)

    runs = jax.vmap(run)(np.array([10.5, 30]))
    np.testing.assert_allclose(runs.values[0], cj.simulate(S.mackey_glass(10.5), 60).values)
    assert runs.status.tolist() == [cj.Status.OK, cj.Status.DIVERGED]


def test_kuramoto_sivashinsky_matches_a_stiff_solver_to_fourth_order():
    start = cj.simulate(S.kuramoto_sivashinsky(), 1, transient=400).values[0]
    k = 2 * np.pi / 22 * np.arange(33)

    def field(_, u):
        return np.fft.irfft((k**2 - k**4) * np.fft.rfft(u) - 0.5j * k * np.fft.rfft(u**2))

    truth = solve_ivp(field, (0, 2), start, "Radau", rtol=1e-10, atol=1e-11).y[:, -1]
    coarse, fine = (
        np.abs(
            cj.simulate(S.kuramoto_sivashinsky(dt=2 / n), n + 1, x0=start).values[-1] - truth
        ).max()
        for n in (8, 32)
    )
    assert coarse < 1e-3 and fine < coarse / 30
