"""Sweeps, sections, periodic orbits and local growth, against closed forms and plain loops."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import chaosjax as cj

S = cj.systems


@pytest.fixture(scope="module")
def learned_henon(henon_x):
    return cj.fit(cj.models.polynomial(2, 2), henon_x)


def test_a_bifurcation_diagram_shows_the_exact_branches_and_marks_escapes():
    result = cj.bifurcation(S.logistic, {"r": [2.5, 3.2, 4.5]}, 4)
    cycle = (4.2 + np.array([-1, -1, 1, 1]) * (4.2 * 0.2) ** 0.5) / 6.4
    np.testing.assert_allclose(np.sort(result.points[:2]), [[0.6] * 4, cycle])
    assert np.isnan(result.points[2]).all() and result.status.tolist() == [0, 0, 1]
    assert "1 escaped" in str(result) and result.plot().axes


def test_a_flow_shows_its_peaks_doubling():
    peaks = cj.bifurcation(S.rossler(), {"c": [2.5, 3.5, 4]}, 16).points
    assert [1 + (np.diff(np.sort(row)) > 0.01).sum() for row in peaks] == [1, 2, 4]


def test_an_exponent_map_is_each_cell_alone(compilations):
    grid = {"a": np.array([0.2, 1.0, 3.0]), "b": np.linspace(0.1, 0.3, 7)}
    result = cj.sweep_exponents(S.henon, grid, 500, k=2)
    for i, j in (0, 0), (0, 6), (1, 3):
        alone = cj.lyapunov(S.henon(grid["a"][i], grid["b"][j]), 500)
        np.testing.assert_allclose(result.exponents[i, j], alone.exponents, atol=1e-8)
    assert (result.status[2] == cj.Status.DIVERGED).all() and np.isnan(result.exponents[2]).all()
    with compilations() as compiled:
        cj.sweep_exponents(S.henon, grid | {"a": grid["a"] + 0.1}, 500, k=2)
    assert not compiled and "escaped" in str(result) and result.plot().axes


def test_the_exponent_curve_of_a_stable_fixed_point_is_exact():
    r = np.linspace(2.1, 2.9, 30)
    result = cj.sweep_exponents(S.logistic(), {"r": r}, 100)
    np.testing.assert_allclose(result.exponents[:, 0], np.log(r - 2), atol=1e-8)
    assert result.plot().axes


def test_a_plain_sweep_keeps_the_order_of_its_grid():
    a, b = np.arange(37.0), np.arange(5)
    result = cj.sweep(lambda a, b: {"both": jnp.stack([a, b])}, {"a": a, "b": b})
    np.testing.assert_array_equal(result["both"], np.stack(np.meshgrid(a, b, indexing="ij"), -1))


@pytest.mark.parametrize(
    ("system", "parameters", "message"),
    [
        (S.henon, {"c": [1]}, "Cannot build"),
        (S.henon(), {"c": [1]}, "not 'c'"),
        (S.henon, [1, 2], "by name"),
        (S.henon, {"a": []}, "flat list"),
        (S.henon, {"a": np.ones(10**5), "b": np.ones(10**5)}, "limit"),
    ],
)
def test_a_bad_sweep_names_its_cause(system, parameters, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cj.sweep_exponents(system, parameters)


def test_the_checks_fail_when_they_should():
    assert all(check.passed for check in cj.lyapunov(S.rossler(), 300_000).checks.values())
    assert not cj.lyapunov(S.lorenz(), 500).checks["convergence"].passed
    coarse = cj.Flow(S.lorenz().field, [1, 1, 1], 0.08, S.lorenz().params, substeps=1)
    assert "FAILED: use more substeps" in str(cj.lyapunov(coarse, 20_000))
    assert "zero exponent" not in cj.lyapunov(S.lorenz(rho=10), 20_000).checks


def test_a_section_matches_the_events_of_another_solver():
    def field(_, x):
        return [-x[1] - x[2], x[0] + 0.2 * x[1], 0.2 + x[2] * (x[0] - 5.7)]

    def plane(_, x):
        return x[0]

    plane.direction = -1
    events = solve_ivp(field, (0, 30), S.rossler().x0, events=plane, rtol=1e-11, atol=1e-11)
    section = cj.poincare(S.rossler(), "x", 0, direction=-1, steps=303, transient=0)
    np.testing.assert_allclose(section.points, events.y_events[0], atol=2e-2)
    np.testing.assert_allclose(section.times, events.t_events[0], atol=1e-3)
    assert section.series.names == ("y", "z") and section.plot().axes
    with pytest.raises(ValueError, match="never crosses 99"):
        cj.poincare(S.rossler(), "x", 99, steps=303, transient=0)


@pytest.mark.parametrize("phase", [0, np.pi])
def test_a_section_of_the_phase_is_stroboscopic(phase):
    section = cj.poincare(S.duffing(), "phase", phase, direction=0, steps=1000)
    np.testing.assert_allclose(np.diff(section.times), 2 * np.pi)


def test_return_maps_of_a_map_and_of_peaks():
    result = cj.return_map(S.logistic(), steps=200)
    x, following = result.pairs.T
    np.testing.assert_allclose(following, 3.7 * x * (1 - x))
    t = np.arange(400) * 0.2
    decaying = np.where(np.abs(t - 40) < 4, np.nan, np.exp(-0.05 * t) * np.sin(t))
    peaks = cj.return_map(decaying).pairs
    np.testing.assert_allclose(peaks[:, 1] / peaks[:, 0], np.exp(-0.1 * np.pi), 1e-5)
    assert result.plot().axes


def test_a_cobweb_follows_the_graph():
    model = cj.fit(cj.models.polynomial(1, 2), cj.simulate(S.logistic(), 300))
    for system in S.logistic(), model:
        web = cj.cobweb(system, 20, x0=0.4)
        np.testing.assert_allclose(
            web.graph[:, 1], 3.7 * web.graph[:, 0] * (1 - web.graph[:, 0]), atol=1e-8
        )
        assert web.orbit[1] == pytest.approx(0.888) and web.plot().axes


@pytest.mark.parametrize(("period", "count"), [(2, 1), (3, 2), (6, 9), (8, 30)])
def test_the_full_logistic_map_has_every_cycle_with_slope_two_a_step(period, count):
    orbits = cj.periodic_orbits(S.logistic(4.0), period)
    assert orbits.points.shape == (count, period, 1)
    np.testing.assert_allclose(np.abs(orbits.multipliers), 2.0**period, 1e-6)


def test_henon_and_its_model_have_the_same_cycles(learned_henon):
    true, learned = (cj.periodic_orbits(system, 2) for system in (S.henon(), learned_henon))
    exact = (0.7 + np.array([-1, 1]) * (5.6 - 3 * 0.49) ** 0.5) / 2.8
    np.testing.assert_allclose([true.points[0, :, 0], learned.points[0, :, 0]], [exact] * 2)
    np.testing.assert_allclose(learned.multipliers, true.multipliers)
    assert true.multipliers.prod() == pytest.approx(0.09) and true.stability == ("saddle",)
    assert str(cj.periodic_orbits(S.henon(), 3)).startswith("0 orbit") and true.plot().axes


def test_finite_time_exponents_are_sums_of_log_slopes():
    result = cj.finite_time_exponents(S.logistic(), 5, 40)
    x, logs = np.asarray(result.points[:, 0]), 0
    for _ in range(5):
        x, logs = 3.7 * x * (1 - x), logs + np.log(np.abs(3.7 * (1 - 2 * x)))
    np.testing.assert_allclose(result.exponents[:, 0], logs / 5, atol=1e-9)
    assert "40 windows" in str(result) and result.plot().axes
    with pytest.raises(cj.DivergenceError):
        cj.finite_time_exponents(S.logistic(5.0), 5, 40)


def test_covariant_vectors_are_carried_into_themselves(learned_henon):
    result = cj.covariant_vectors(S.henon(), 2000, transient=100)
    jacobians = jax.vmap(jax.jacfwd(lambda x: S.henon().step(cj.State(x)).y))(result.points)
    images = np.einsum("tij,tkj->tki", jacobians, result.vectors)[:-1]
    images /= np.linalg.norm(images, axis=2, keepdims=True)
    np.testing.assert_allclose(images, result.vectors[1:], atol=1e-8)
    learned = cj.covariant_vectors(learned_henon, 2000, transient=100)
    np.testing.assert_allclose(
        [result.exponents, learned.exponents], [[0.419, -1.623]] * 2, atol=0.04
    )
    assert "angle" in str(result) and result.plot().axes and learned.plot().axes


def test_the_neutral_vector_of_a_flow_is_its_field():
    result = cj.covariant_vectors(S.lorenz(), 300)
    field = np.asarray(jax.vmap(S.lorenz().drift)(cj.State(result.points)).y)
    cosines = (field * np.asarray(result.vectors[:, 1])).sum(axis=1) / np.linalg.norm(field, axis=1)
    assert np.abs(cosines).min() > 0.9999


def test_a_swept_flow_takes_the_substeps_that_its_fastest_member_needs():
    def decay(rate):
        return cj.Observed(cj.Flow(lambda x, rate: -rate * x, 1.0, 0.01, rate), 0)

    built = cj.Flow(lambda x, p: -p["rate"] * x, 1.0, 0.01, {"rate": 1})
    for family in decay, built:
        result = cj.sweep_exponents(family, {"rate": [1, 400]}, 10, transient=0)
        np.testing.assert_allclose(result.exponents[:, 0], [-1, -400], rtol=1e-3)


@pytest.mark.parametrize(
    ("preset", "name", "values"),
    [(S.kuramoto_sivashinsky, "length", [22, 100]), (S.mackey_glass, "tau", [10, 30])],
)
def test_a_sweep_is_sized_for_its_largest_member(preset, name, values):
    swept = cj.bifurcation(preset, {name: values}, 40, transient=0, peaks=False).points[-1]
    np.testing.assert_allclose(swept, cj.simulate(preset(values[-1]), 40).values[:, 0], atol=1e-9)


def test_a_ring_is_not_swept_past_its_resolution():
    with pytest.raises(ValueError, match="at least 140"):
        cj.sweep_exponents(S.kuramoto_sivashinsky(), {"length": [22, 100]})


def test_cycles_on_a_torus_are_counted_once():
    # The cat map has 1, 5 and 16 points whose period divides 1, 2 and 3.
    assert [len(cj.periodic_orbits(S.cat_map(), p, starts=512).points) for p in (2, 3)] == [2, 5]
    points = cj.equilibria(S.standard_map()).points
    np.testing.assert_allclose(points[points[:, 0].argsort()], [[0, 0], [np.pi, 0]], atol=1e-9)
    assert cj.return_map(S.standard_map(0.5), 1, steps=100).label == "momentum"


def test_gaps_never_join_crossings_that_do_not_follow_each_other():
    run = cj.simulate(S.lorenz(), 10_000).values
    holed = np.where(np.random.default_rng(0).random(run.shape) < 0.03, np.nan, run)
    holed[5000:5300] = np.nan
    true, found = (cj.return_map(cj.poincare(rows, 2, 27)).pairs for rows in (run, holed))
    assert len(found) > 30 and all(np.isclose(true, pair).all(axis=1).any() for pair in found)


def test_the_wrap_of_an_angle_is_no_peak_and_keeps_its_noise():
    wheel = cj.WithAngles(cj.Flow(lambda x: jnp.array([1 + 2 * jnp.cos(x[1]), 1]), [0, 0], 0.05), 0)
    peaks = cj.return_map(wheel, steps=2000, transient=0).pairs
    np.testing.assert_allclose(peaks, 2 * np.pi / 3 + 3**0.5 - 2 * np.pi, atol=1e-4)
    kicked = cj.simulate(cj.WithAngles(cj.Map(lambda x: x, 0, noise=2), 0), 200).values
    assert 3 < np.abs(kicked).max() <= np.pi
