"""Gaps, covariates, intervals, backtests and transfer."""

import numpy as np
import optax
import pandas as pd
import pytest
import station
from hypothesis import given
from hypothesis import strategies as st

import chaosjax as cj

FRAME = station.frame(rows=5000)
FRAME.iloc[np.random.default_rng(0).choice(5000, 100), :2] = np.nan
TRAIN, TEST = station.series(FRAME).split(2500)
ADAM = optax.adam(1e-2)


@pytest.fixture(scope="module")
def model():
    recipe = cj.models.ensemble(cj.models.multi_output_mlp(4, 16), 3)
    return cj.fit(
        recipe, TRAIN, horizon=3, calendar=True, optimizer="adam", steps=1500, penalty=1e-4
    )


@pytest.mark.parametrize(
    ("recipe", "optimizer"), [(cj.models.polynomial(), None), (cj.models.mlp(2, 8), "lm")]
)
def test_gaps_are_masked_and_bridged_without_loss(henon_x, recipe, optimizer):
    values = henon_x.values.copy()
    values[np.random.default_rng(0).random(3000) < 0.1] = np.nan
    fitted = cj.fit(recipe, values[:2000], horizon=3, forcing="free", budget=1, optimizer=optimizer)
    history = henon_x.values[2000:2100].copy()
    history[[50, 94, 97, 99]] = np.nan
    np.testing.assert_allclose(cj.forecast(fitted, history, 3), henon_x[2100:2103], atol=2e-3)
    skill = cj.evaluate(fitted, values[2000:], 1, history=values[:2000])
    assert skill.rmse[0] < 1e-3 and np.isfinite(skill.persistence.rmse).all()


def test_calendar_and_covariates_bring_the_error_down_to_the_noise(model):
    skill = cj.evaluate(model, TEST, 3, history=TRAIN, level=0.9)
    assert (skill.rmse < 1.25 * station.NOISE).all()
    assert np.abs(skill.coverage - 0.9).max() < 0.03


@pytest.mark.parametrize("recipe", [cj.models.polynomial(4, 1), cj.models.lstm(4, 4, taps=4)])
def test_recursive_models_take_them_too(recipe):
    fitted = cj.fit(recipe, TRAIN, horizon=2, calendar=True, optimizer=ADAM, steps=100)
    assert (cj.evaluate(fitted, TEST, 2, history=TRAIN).rmse < 1.25 * station.NOISE).all()


@given(st.integers(2400, 2600))
def test_nothing_after_an_origin_changes_its_forecast(model, origin):
    changed = FRAME.copy()
    changed.iloc[origin:, :2] = 99.0
    changed.iloc[origin + 1, 0] = 98.0
    changed.iloc[origin + 2 :, 2] = 99.0
    series = station.series(changed)
    rolling = cj.evaluate(model, series[origin:], 2, history=series[:origin], stride=10_000)
    alone = cj.forecast(model, station.series(FRAME)[:origin], 2, known=FRAME)
    np.testing.assert_allclose(rolling.rmse, [99, 98] - alone.values[:, 0])


def test_forecasts_carry_timestamps_and_match_covariates_by_name(model):
    expected = cj.forecast(model, TRAIN, 3, known=TEST)
    assert list(expected.timestamps) == list(FRAME.index[2500:2503]) and expected.names == ("y",)
    shuffled = FRAME[["tide", "wind", "y"]][:2500]
    again = cj.forecast(model, shuffled, 3, known={"tide": FRAME["tide"][2500:]})
    np.testing.assert_array_equal(again.values, expected.values)
    for history, known, message in [
        (TRAIN, None, "future values"),
        (TRAIN, TEST[:0], "no rows"),
        (TRAIN, TEST[:2], "no value of 'tide'"),
        (FRAME["y"][:2500], TEST, "covariate 'wind'"),
        (cj.Series(FRAME[:2500].reset_index(drop=True), 3600), TEST, "timestamps"),
    ]:
        with pytest.raises(ValueError, match=message):
            cj.forecast(model, history, 3, known=known)


def test_an_empty_history_is_none_and_an_empty_test_is_named(model):
    alone, after_nothing = (cj.evaluate(model, TEST, 3, history=h) for h in (None, TRAIN[:0]))
    np.testing.assert_array_equal(after_nothing.rmse, alone.rmse)
    with pytest.raises(ValueError, match="no rows"):
        cj.evaluate(model, TEST[:0], 3, history=TRAIN)


def test_intervals_have_the_width_of_the_noise(model, tmp_path):
    cj.save(model, tmp_path / "model")
    result = cj.intervals(cj.load(tmp_path / "model"), TRAIN, 3, known=TEST)
    half_widths = (result.upper - result.lower)[..., 0] / 2
    np.testing.assert_allclose(half_widths.mean(axis=1) / station.NOISE, [0.674, 1.645], rtol=0.3)
    assert "y_upper_90" in str(result) and len(result.plot(history=TRAIN).axes[0].collections) == 2
    for calibrated in model, cj.calibrate(model, TEST, 6):
        longer = cj.intervals(calibrated, TRAIN, 6, 0.9, known=TEST)
        widths = (longer.upper - longer.lower)[0, :, 0]
        # Six steps ahead, the wind that it would need has not blown yet.
        assert widths[5] / 2 == pytest.approx(1.645 * (1 + station.NOISE**2) ** 0.5, rel=0.25)
    with pytest.raises(ValueError, match="calibrated 3 steps"):
        cj.intervals(model, TRAIN[-8:], 12, known=TEST)


def test_intervals_adapt_when_the_noise_grows(model):
    louder = FRAME.copy()
    louder.iloc[2500:, 0] += np.random.default_rng(1).normal(0, 1, 2500)
    history, test = station.series(louder).split(4000)
    assert cj.evaluate(model, test, 3, history=history, level=0.9).coverage.mean() == pytest.approx(
        0.9, abs=0.04
    )


def test_a_driven_model_is_analysed_only_with_its_inputs():
    rng, x = np.random.default_rng(0), [0.0]
    for push in (pushes := rng.normal(size=400))[1:]:
        x.append(0.5 * x[-1] + push)
    series = cj.Series(x, known={"push": pushes})
    fitted = cj.fit(cj.models.polynomial(1, 1), series)
    for analysis in cj.lyapunov, cj.equilibria:
        with pytest.raises(ValueError, match="driven"):
            analysis(fitted)
    assert cj.lyapunov(fitted, k=1, along=series).exponents[0] == pytest.approx(np.log(0.5))
    point = cj.equilibria(cj.frozen_at(fitted, series)).points[0]
    np.testing.assert_allclose(point, [2 * pushes[-1], pushes[-1]], atol=1e-9)


def test_nights_without_readings_do_not_stop_auto():
    stamps = pd.date_range("2023-01-01", periods=1500, freq="h")
    sun = np.sin(np.pi * (stamps.hour - 6) / 12) + np.random.default_rng(0).normal(0, 0.05, 1500)
    train, test = cj.Series(pd.Series(sun, stamps).where(abs(stamps.hour - 12) < 6)).split(1200)
    fitted = cj.fit(cj.models.auto(budget=6), train, horizon=12)
    assert (
        fitted.roles.periods and cj.evaluate(fitted, test, 12, history=train).overall_rmse < 0.065
    )
    ahead = cj.forecast(fitted, train[:-6], 14).values[:, 0]  # from 18:00 on
    assert not ahead[:13].any() and ahead[13] == pytest.approx(np.sin(np.pi / 12), abs=0.1)


def test_unobserved_hours_are_zero_only_for_what_fades_towards_them(tmp_path):
    stamps = pd.date_range("2023-01-01", periods=480, freq="h")
    sun = np.sin(np.pi * (stamps.hour - 6) / 12) * np.random.default_rng(0).uniform(0.9, 1, 480)
    frame = pd.DataFrame({"sun": sun, "warmth": 20 + sun}, stamps)[abs(stamps.hour - 12) < 6]
    model = cj.fit(cj.models.polynomial(2, 1), frame, horizon=1, forcing="teacher", calendar=True)
    cj.save(model, tmp_path / "model")
    ahead = cj.forecast(cj.load(tmp_path / "model"), frame, 6).values
    assert not ahead[:, 0].any() and (ahead[:, 1] > 19).all()
    elsewhere = frame.shift(6, "h")[:-3]
    assert cj.forecast(model, elsewhere, 1).values[0, 0] > 0


def test_baselines_against_closed_forms():
    rng, stamps = np.random.default_rng(0), pd.date_range("2020-01-01", periods=20_000, freq="h")
    cycle = 3 * np.sin(2 * np.pi * stamps.hour / 24)
    series = cj.Series(
        pd.Series(cycle + rng.normal(size=20_000), stamps).mask(rng.random(20_000) < 0.01)
    )
    result = cj.backtest(
        {"line": cj.models.polynomial(1, 1)},
        series,
        30,
        calendar=True,
        forcing="teacher",
        budget=0.1,
    )
    expected = {
        "line": 1,
        "climatology": 1,
        "seasonal persistence": 2**0.5,
        "linear autoregression": 1.03,
    }
    for name, rmse in expected.items():
        assert result[name].overall_rmse == pytest.approx(rmse, rel=0.04)
    assert result["persistence"].rmse[11] == pytest.approx((2 + 18) ** 0.5, rel=0.04)
    assert "climatology" in str(result) and len(result.plot().axes[0].lines) == 5


def test_transfer_shows_what_fine_tuning_recovers():
    recipe, options = cj.models.polynomial(4, 1), {"optimizer": ADAM, "steps": 400}
    fitted = cj.fit(recipe, TRAIN, horizon=2, calendar=True, **options)
    other = station.frame(2)
    other["y"] += other["tide"]
    stations = {"twin": station.series(station.frame(1)), "other": station.series(other)}
    result = cj.transfer(fitted, stations, 2, local=recipe, **options)
    assert abs(result.loss()["twin"]) < 0.1 and result.loss()["other"] > 1
    assert result.loss("fine-tuned")["other"] < 0.3 and "median" in str(result)
