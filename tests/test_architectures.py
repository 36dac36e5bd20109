"""The GRU, stacks, and the causal blocks, against plain formulas and their own Jacobians."""

import equinox as eqx
import jax
import numpy as np
import optax
import pytest
import station
import zoo
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import chaosjax as cj
from chaosjax.core.unroll import predict
from chaosjax.models.blocks import dilated
from chaosjax.models.cells import gru_cell, stacked_cells

M = cj.models
CAUSAL = {
    "tcn": M.tcn(11, 4, taps=1),
    "gated": M.tcn(12, 4, kernel=3, gated=True, taps=2),
    "attention": M.attention(7, 4, taps=1),
}


@pytest.fixture(scope="module", params=CAUSAL)
def causal(request, henon_x):
    return zoo.untrained(CAUSAL[request.param], henon_x[:400])


def test_a_stack_of_grus_follows_the_published_equations():
    rng = np.random.default_rng(0)
    stack, _ = stacked_cells(gru_cell, 2, (3, 4), 0.5, rng)
    x, hidden = rng.normal(size=2), (rng.normal(size=4), rng.normal(size=3))
    top, bottom = stack(x, hidden)
    for cell, h, result in zip(stack.cells, hidden[::-1], (bottom, top), strict=True):
        r, z = np.split(expit(cell.gates.weight @ np.r_[x, h] + cell.gates.bias), 2)
        x = z * h + (1 - z) * np.tanh(cell.candidate.weight @ np.r_[x, r * h] + cell.candidate.bias)
        np.testing.assert_allclose(result, x)


@given(st.integers(0, 300), st.integers(2, 5))
def test_dilations_cover_every_row_in_few_blocks(span, kernel):
    reached, shapes = {0}, dilated(span, kernel)
    for size, dilation in shapes:
        reached = {age + tap * dilation for age in reached for tap in range(size)}
    assert reached == set(range(span + 1))
    assert len(shapes) <= np.log(span + 1) / np.log(kernel) + 2


def test_each_prediction_depends_on_exactly_the_lags_before_it(causal, henon_x):
    def stepwise(rows):
        return predict(causal, rows[None], np.ones((1, len(rows) - causal.lags, 1)))[0]

    rows = henon_x.values[: causal.lags + 6]
    age = np.arange(causal.lags, len(rows))[:, None] - np.arange(len(rows))
    for run in stepwise, lambda rows: causal.taught(rows, None):
        jacobian = jax.jit(jax.jacfwd(run))(rows)[:, 0, :, 0]
        np.testing.assert_array_equal(jacobian != 0, (age > 0) & (age <= causal.lags))


def test_the_cached_free_run_equals_recomputing_each_window(causal, henon_x):
    rows, whole = henon_x.values[: causal.lags], eqx.filter_jit(causal.taught)
    for _ in range(5):
        rows = np.r_[rows, whole(np.r_[rows[-causal.lags :], [[0]]], None)]
    ahead = cj.unroll(causal, cj.core.unroll.warm(causal, rows[: causal.lags]), 5)[1]
    np.testing.assert_allclose(ahead, rows[-5:], atol=1e-12)


def test_the_teacher_forced_pass_has_no_loop_and_a_free_step_reads_no_window(henon_x):
    model = zoo.untrained(M.tcn(128, 8, taps=1), henon_x)

    def flops(function, *arguments):
        return jax.jit(function).lower(*arguments).cost_analysis()["flops"]

    window = henon_x.values[:129], None
    assert "while" not in jax.jit(lambda *w: model.taught(*w)).lower(*window).as_text()
    step = flops(lambda state: model.step(state), model.initial)
    assert 30 * step < flops(lambda *w: model.taught(*w), *window)


def test_the_parallel_pass_is_told_what_is_known_ahead():
    series = station.series(station.frame(rows=400))
    model = zoo.untrained(M.tcn(5, 4, taps=2), series)
    rows, known = (part[:12] for part in cj.core.history.complete_rows(model, series, "series"))
    stepwise = predict(model, rows[None], np.ones((1, 7, 1)), known[None])[0]
    np.testing.assert_allclose(model.taught(rows, known), stepwise, rtol=1e-10)


@pytest.mark.parametrize("recipe", [M.gru(3, 5), M.tcn(4, 6), M.attention(3, 4)], ids=str)
def test_it_learns_henon_with_its_exponent_and_fixed_point(recipe, henon_x):
    model = cj.fit(recipe, henon_x[:1200], horizon=1, budget=2, optimizer="lm")
    assert cj.lyapunov(model, 20_000, k=1).exponents[0] == pytest.approx(0.419, abs=0.02)
    assert np.abs(cj.equilibria(model, starts=16).points - 0.631354).min() < 2e-3


def test_a_parallel_model_takes_every_forcing(henon_x):
    options = {"optimizer": optax.adam(1e-2), "horizon": 3, "steps": 100}
    for forcing in "teacher", "free", "scheduled", "sparse", "soft":
        stage = cj.fit(M.tcn(3, 6), henon_x[:600], forcing=forcing, **options).history.stages[0]
        assert min(stage.validation) < 0.7 * stage.validation[0], forcing


@pytest.mark.parametrize("continuous", [False, True])
def test_a_lattice_learns_one_law_for_all_sites(continuous):
    train, test = cj.simulate(cj.systems.lorenz96(10, dt=0.02), 400, transient=500).split(300)
    recipe = M.lattice(2, continuous=True, radius=2) if continuous else M.lattice(3, 150)
    options = {"optimizer": "lm", "steps": 3} if continuous else {"budget": 1}
    model = cj.fit(recipe, train, horizon=1, **options)
    ahead, turned = (cj.forecast(model, np.roll(test.values[:1], n), 10).values for n in (0, 3))
    np.testing.assert_allclose(ahead, test.values[1:11], atol=1e-3 if continuous else 0.2)
    np.testing.assert_allclose(turned, np.roll(ahead, 3, axis=1), atol=1e-9)


def test_a_pde_is_recovered_from_its_solution():
    run = cj.simulate(cj.systems.kuramoto_sivashinsky(), 400, transient=300)
    model = cj.fit(M.pde(substeps=1), run[:300], horizon=1, budget=0.5, optimizer="lm")
    np.testing.assert_allclose(cj.forecast(model, run[:300], 100).values, run[300:], atol=1e-5)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (cj.models.window(eqx.nn.MLP, 2), "functools.partial"),
        (cj.models.window(eqx.nn.Identity(), 2), "not an instance"),
        (cj.models.window(lambda a, b, key: eqx.nn.Linear(a + 1, b, key=key), 2), r"shape \(2,\)"),
        (cj.models.recurrent(eqx.nn.LSTMCell, states=3), "give `states`"),
    ],
)
def test_mistakes_with_an_own_module_are_named(recipe, message, henon_x):
    with pytest.raises((TypeError, ValueError), match=message):
        cj.fit(recipe, henon_x)
