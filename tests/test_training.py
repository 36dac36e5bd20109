import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import zoo
from hypothesis import given
from hypothesis import strategies as st

import chaosjax as cj
from chaosjax.core.unroll import predict
from chaosjax.training.data import recordings

ADAM = optax.adam(1e-2)
SMALL = cj.models.mlp(2, 8)


def quick(recipe, data, **options):
    return cj.fit(recipe, data, **{"horizon": 4, "optimizer": ADAM, "steps": 200} | options)


def weights(model):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(model.system)])


def test_the_same_seed_gives_the_same_model_and_compiles_nothing(henon_x, compilations):
    first = quick(SMALL, henon_x, seed=1)
    with compilations() as compiled:
        again, other = quick(SMALL, henon_x, seed=1), quick(SMALL, henon_x, seed=2)
    assert eqx.tree_equal(first, again) and not compiled
    assert not np.allclose(weights(first), weights(other))


@pytest.mark.parametrize("optimizer", [ADAM, None])
def test_changing_the_forcing_changes_the_model_and_compiles_nothing(
    henon_x, compilations, optimizer
):
    options = {"optimizer": optimizer, "steps": 30, "horizon": 6}
    models = [quick(SMALL, henon_x, forcing="teacher", **options)]
    with compilations() as compiled:
        for forcing in "free", "scheduled", cj.forcing.sparse(2), 0.5:
            models.append(quick(SMALL, henon_x, forcing=forcing, **options))
    assert not compiled
    assert len({model.history.loss[-1] for model in models}) == 5


def test_forcing_schemes_have_the_stated_values():
    def values(forcing, progress=0.0, reach=6):
        return np.asarray(
            forcing.values(np.random.default_rng(0).random((2000, 6)), progress, reach)
        )

    assert (values(cj.forcing.teacher()) == 1).all() and (values(cj.forcing.free()) == 0).all()
    assert (values(cj.forcing.soft(0.25)) == 0.25).all()
    assert values(cj.forcing.sparse(3))[0].tolist() == [0, 0, 1, 0, 0, 1]
    assert values(cj.forcing.free(), reach=2)[0].tolist() == [1, 1, 1, 1, 0, 0]
    assert values(cj.forcing.scheduled(), 0.25).mean() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("name", ["mlp", "multi_output_mlp", "lstm"])
def test_future_targets_never_reach_a_free_run(name):
    model = zoo.build(name)
    windows = np.random.default_rng(0).normal(size=(2, model.context + 6, len(model.names)))
    poisoned = windows.copy()
    poisoned[:, model.context :] = np.nan
    run = eqx.filter_jit(predict)
    np.testing.assert_array_equal(
        *(run(model, w, np.zeros((2, 6, 1))) for w in (windows, poisoned))
    )
    assert np.isnan(run(model, poisoned, np.ones((2, 6, 1)))[:, -1]).all()


@given(st.lists(st.integers(8, 300), min_size=3, max_size=7), st.integers(1, 5), st.integers(1, 5))
def test_no_window_spans_two_recordings_or_trains_on_validation(lengths, before, after):
    data = recordings([1000.0 * i + np.arange(n) for i, n in enumerate(lengths)], 0.2, None)
    train = data.windows(before, after)[..., 0]
    held = data.windows(before, after, held_out=True)[..., 0]
    assert (np.diff(np.concatenate([train, held])) == 1).all()
    assert not set(train.ravel()) & set(held[:, before:].ravel())


def test_validation_rows_do_not_move_the_scaler(henon_x):
    changed = henon_x.values.copy()
    changed[-400:] += 5
    model = quick(SMALL, changed)
    np.testing.assert_allclose(model.scaler.shift, henon_x.values[:2550].mean(axis=0))


def test_early_stopping_returns_the_best_weights():
    noise = np.random.default_rng(0).normal(size=120)
    model = quick(cj.models.mlp(8, 32), noise, steps=5000, horizon=1)
    (stage,) = model.history.stages
    assert stage.steps[-1] < 5000 and stage.validation[-1] > 1.2 * min(stage.validation)
    held_out = cj.evaluate(model, noise[102:], 1, history=noise[:102]).rmse[0] ** 2
    assert held_out / noise[:102].var() == pytest.approx(min(stage.validation))


def test_clipping_bounds_a_step(henon_x):
    start = quick(SMALL, henon_x, steps=1)
    moved = quick(start, henon_x, optimizer=optax.sgd(1.0), steps=1, clip=1e-3)
    assert np.linalg.norm(weights(moved) - weights(start)) == pytest.approx(1e-3, rel=1e-4)


def test_a_model_trains_further_on_several_trajectories(henon_x):
    start = quick(SMALL, henon_x[:200], steps=50)
    pieces = [henon_x[2000:], henon_x[200:1200], henon_x[1500:1800]]
    further = quick(start, pieces, optimizer=optax.adamw(1e-2, weight_decay=0.01), steps=1000)
    assert eqx.tree_equal(further.scaler, start.scaler) and len(further.history.stages) == 2
    assert cj.evaluate(further, henon_x, 1).rmse[0] < 0.3 * cj.evaluate(start, henon_x, 1).rmse[0]


def test_units_do_not_matter(henon_x):
    plain, scaled = quick(SMALL, henon_x), quick(SMALL, 1e6 * henon_x.values - 3e7)
    expected = 1e6 * cj.forecast(plain, henon_x, 3).values - 3e7
    np.testing.assert_allclose(cj.forecast(scaled, 1e6 * henon_x.values - 3e7, 3).values, expected)


@pytest.mark.parametrize(
    "recipe",
    [
        cj.models.window(lambda i, o, key: eqx.nn.MLP(i, o, 16, 1, jnp.tanh, key=key), 1),
        cj.models.recurrent(eqx.nn.LSTMCell, 2, 8, states=2),
        cj.models.multi_output_mlp(1, 16),
    ],
)
def test_own_modules_and_many_channels_learn_in_float32(recipe):
    series = cj.simulate(cj.systems.henon(), 1000, transient=50)
    model = quick(recipe, series, horizon=2, steps=1500, dtype="float32")
    assert cj.evaluate(model, series, 2).r2_horizon == 2
    assert cj.forecast(model, series, 2).values.dtype == np.float32


def test_the_progress_bar_shows_when_asked(henon_x, capsys):
    quick(SMALL, henon_x, progress=True)
    assert "/200" in capsys.readouterr().err
    quick(SMALL, henon_x)
    assert not capsys.readouterr().err


@pytest.mark.parametrize("clip", [1.0, math.inf])
def test_diverging_training_is_an_error_that_keeps_the_best_model(henon_x, clip):
    with pytest.raises(cj.DivergenceError, match="diverged") as caught:
        quick(SMALL, henon_x, optimizer=optax.sgd(1e6), clip=clip)
    assert np.isfinite(weights(caught.value.best)).all()


WAVE = np.sin(np.arange(200.0))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.where(np.arange(200) == 9, np.inf, WAVE), {}, "row 9"),
        (np.full(200, np.nan), {}, "NaN"),
        (np.ones(200), {}, "constant"),
        (WAVE[:5], {}, "too short.*20"),
        ([], {}, "too short"),
        (WAVE, {"horizon": 100}, r"need about \d+"),
        (np.stack([WAVE, WAVE]), {}, "transposing"),
        ([cj.Series(WAVE, 1), cj.Series(WAVE, 2)], {}, "dt = 2"),
        ([WAVE, np.stack([WAVE, WAVE], 1)], {}, "channels"),
        (WAVE + 1e7, {"dtype": "float32"}, "float64"),
        (WAVE, {"forcing": "techer"}, "'teacher'"),
        (WAVE, {"optimizer": optax.adam}, "optax.adam"),
        (WAVE, {"validation": 1.5}, "fraction"),
    ],
)
def test_bad_fits_name_the_cause(data, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cj.fit(SMALL, data, **options)


def test_bad_histories_name_the_cause(henon_x):
    model = quick(SMALL, henon_x)
    for history, message in [
        (henon_x[:1], "at least 2 rows"),
        (cj.Series(henon_x.values, dt=0.1), "dt = 0.1"),
        ([0.1, 0.2, np.inf], "row 2"),
        ([np.nan] * 3, "only gaps"),
        (np.zeros((5, 2)), "1 channel"),
    ]:
        with pytest.raises(ValueError, match=message):
            cj.forecast(model, history, 3)


def test_the_laser_is_forecast_better_than_by_persistence(data_folder):
    train, test = cj.Series(np.loadtxt(data_folder / "laser/santafe_A_laser.txt")).split(3000)
    skill = cj.evaluate(
        cj.fit(cj.models.mlp(), train, forcing="free", budget=3, optimizer="adam"), test, 10
    )
    ratios = skill.rmse / skill.persistence.rmse
    assert ratios.max() < 1 and ratios.mean() < 0.5
