import jax.numpy as jnp
import numpy as np
import pytest
import zoo

import chaosjax as cj

TEST = cj.simulate(cj.systems.henon(), 400, transient=100)
WRONG = cj.systems.henon(a=1.399)


def test_scores_against_a_plain_loop():
    skill = cj.evaluate(WRONG, TEST, 20, exponent=0.42)
    origins = range(1, 381)
    forecasts = np.stack([cj.forecast(WRONG, TEST[:o], 20).values for o in origins])
    truth = np.stack([TEST.values[o : o + 20] for o in origins])
    squares = (forecasts - truth) ** 2
    r2 = 1 - (squares.mean(axis=0) / truth.var(axis=0)).mean(axis=1)
    np.testing.assert_allclose(skill.rmse, np.sqrt(squares.mean(axis=(0, 2))), rtol=1e-6)
    np.testing.assert_allclose(skill.r2, r2, atol=1e-6)
    assert skill.r2_horizon == np.argmax(r2 < 0.9)
    errors = np.sqrt((squares / TEST.values.var(axis=0)).mean(axis=2))
    valid = np.median([next((i for i, e in enumerate(run) if e > 0.4), 20) for run in errors])
    assert (skill.valid_time, skill.valid_time_lt) == (valid, pytest.approx(0.42 * valid))
    last = TEST.values[:380, None]
    np.testing.assert_allclose(
        skill.persistence.rmse, np.sqrt(((last - truth) ** 2).mean(axis=(0, 2)))
    )
    assert skill.mean.r2 == pytest.approx(0, abs=0.05)
    assert "persistence" in str(skill) and "LT" in str(skill)


@pytest.mark.parametrize("name", ["lstm", "multi_output_mlp", "filtered"])
def test_rolling_forecasts_are_single_forecasts(name):
    model = zoo.build(name)
    past, test = TEST[list(model.names)].split(6)
    skill = cj.evaluate(model, test[:5], 5, history=past)
    errors = cj.forecast(model, past, 5).values - test.values[:5]
    np.testing.assert_allclose(skill.rmse, np.sqrt((errors**2).mean(axis=1)))


def test_a_noisy_series_is_scored_against_the_truth():
    noisy = TEST.with_noise(0.01)
    against_clean = cj.evaluate(cj.systems.henon(), noisy, 1, truth=TEST).channel_rmse[0, 1]
    assert against_clean == pytest.approx(0.3 * 0.01 * TEST.values[:, 0].std(), rel=0.15)


def test_runs_that_blow_up_or_go_flat_are_counted():
    blown = cj.evaluate(cj.systems.henon(a=3.0), TEST, 40)
    assert blown.blew_up.mean() > 0.9 and not np.isnan(blown.rmse).any() and "blew up" in str(blown)
    still = cj.evaluate(cj.Map(lambda x: 0.1 * jnp.tanh(x), [0, 0]), TEST, 40)
    assert still.went_flat.all() and "went flat" in str(still)


def test_channels_are_matched_by_name():
    swapped = cj.evaluate(WRONG, TEST[["y", "x"]], 3)
    np.testing.assert_array_equal(swapped.rmse, cj.evaluate(WRONG, TEST, 3).rmse)


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (TEST[:20], "at least 21 rows"),
        (TEST["x"], "2 channel"),
        (cj.Series(TEST.values, dt=0.5), "dt = 0.5"),
        (np.where(np.arange(400)[:, None] == 7, np.inf, TEST.values), "row 7"),
        (np.ones((50, 2)), "constant"),
    ],
)
def test_bad_test_series_name_the_cause(test, message):
    with pytest.raises(ValueError, match=message):
        cj.evaluate(WRONG, test, 20)
