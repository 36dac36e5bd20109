"""Forecasts assume no bound, level or scale that the user or the data did not give."""

import numpy as np
import pandas as pd
import pytest
import scipy.signal

import chaosjax as cj

LINE = cj.models.polynomial(1, 1)
SOLVED = {"horizon": 1, "forcing": "teacher"}


def simulate_autoregression(coefficients, row_count, seed=0):
    noise = np.random.default_rng(seed).normal(size=row_count)
    return scipy.signal.lfilter([1], [1, *(-c for c in coefficients)], noise)


def compute_half_width(model, history, steps=1):
    result = cj.intervals(model, history, steps, 0.9)
    return (result.upper - result.lower)[0, -1, 0] / 2


def test_a_steady_fall_goes_on_through_zero():
    falling = np.linspace(200, 0, 201) + 0.2 * simulate_autoregression([], 201)
    falling[-1] = 0
    model = cj.fit(cj.models.polynomial(), falling, **SOLVED)
    np.testing.assert_allclose(
        cj.forecast(model, falling, 4).values[:, 0], [-1, -2, -3, -4], atol=0.5
    )
    bounded = cj.fit(LINE, falling, bounds=(0, None), **SOLVED)
    assert not cj.forecast(bounded, falling, 4).values.any()
    assert cj.intervals(model.with_bounds({"x0": (0, 500)}), falling, 4).lower.min() == 0
    with pytest.raises(ValueError, match="outside its `bounds`"):
        cj.fit(LINE, falling - 100, bounds=(0, None))


def test_a_spike_does_not_hide_that_a_series_goes_negative():
    sine = np.sin(0.3 * np.arange(600))
    sine[100] = 9999
    assert cj.fit(LINE, sine, **SOLVED).bounds.lower[0] == -np.inf


def test_a_floor_is_learned_where_the_data_turn_back_at_zero(tmp_path):
    clipped = np.maximum(simulate_autoregression([0.8], 1000), 0)
    cj.save(cj.fit(LINE, clipped, **SOLVED), tmp_path / "model")
    model = cj.load(tmp_path / "model")
    assert cj.intervals(model, np.r_[clipped, 0], 1).lower.min() == 0 and "stop at zero" in str(
        model
    )
    assert cj.forecast(model, np.r_[clipped, -1.5], 1).values[0, 0] < -0.5


@pytest.mark.parametrize("recipe", [cj.models.polynomial(), cj.models.auto(budget=1)])
def test_a_level_that_moved_in_the_validation_rows_is_followed(recipe):
    levels = np.where(np.arange(240) < 204, 50, 80) + 2 * simulate_autoregression([], 240)
    data = pd.Series(levels, pd.date_range("2000", periods=240, freq="MS"))
    model = cj.fit(recipe, data, horizon=4, budget=1)
    np.testing.assert_allclose(cj.forecast(model, data, 4).values, levels[-12:].mean(), atol=2)


def test_a_level_that_moved_after_training_is_followed():
    values = 50 + simulate_autoregression([0.5], 330)
    model, history = cj.fit(LINE, values[:300], **SOLVED), values - 30 * (np.arange(330) >= 300)
    np.testing.assert_allclose(cj.forecast(model, history, 6).values, 20, atol=1.5)
    assert cj.evaluate(model, history[320:], 3, history=history[:320]).overall_rmse < 2
    # Neither a spike before a gap nor an excursion that has ended is a level.
    for end in np.r_[80, np.full(30, np.nan)], np.r_[np.full(8, 80), np.full(4, 50)]:
        np.testing.assert_allclose(cj.forecast(model, np.r_[values, end], 6).values, 50, atol=1)


def test_unlike_series_each_keep_their_own_scale():
    parts = [scale * (10 + simulate_autoregression([0.7], 1500, scale)) for scale in (1, 100)]
    model = cj.fit(LINE, [*(part[:1000] for part in parts), np.full(30, 5.0)], **SOLVED)
    for scale, part, ahead in zip((1, 100), parts, cj.forecast(model, parts, 1), strict=True):
        assert ahead.values[0, 0] / scale == pytest.approx(3 + 0.7 * part[-1] / scale, abs=0.15)
        assert compute_half_width(model, part[:1000]) / scale == pytest.approx(1.645, rel=0.12)
    tests, histories = [part[1000:] for part in parts], [part[:1000] for part in parts]
    skill = cj.evaluate(model, tests, 1, history=histories, level=0.9)
    assert skill.r2[0] == pytest.approx(0.49, abs=0.08) and abs(skill.coverage[0] - 0.9) < 0.04
    ranked = cj.backtest(model, parts, 1, split=1000)
    assert ranked["model"].r2 == pytest.approx(ranked["linear autoregression"].r2, abs=0.03)


def test_runs_of_one_system_keep_common_units():
    runs = [
        cj.simulate(cj.systems.logistic(r), 200, transient=50).values[:, 0]
        for r in (3.58, 4 - 1e-3)
    ]
    data = [
        cj.Series(run, known={"r": np.full(200, r)})
        for run, r in zip(runs, (3.58, 3.999), strict=True)
    ]
    assert not cj.fit(cj.models.polynomial(1, 3), data, **SOLVED).adaptation.rescales


def test_widths_do_not_follow_the_level_unless_the_errors_do():
    values = simulate_autoregression([0.8], 3000)
    model = cj.fit(LINE, values, **SOLVED)
    widths = [compute_half_width(model, [level]) for level in (-4.0, 0.0, 4.0)]
    np.testing.assert_allclose(widths, 1.645, rtol=0.08)
    growing = cj.fit(LINE, np.exp(0.3 * values), **SOLVED)
    assert compute_half_width(growing, [3.0]) > 3 * compute_half_width(growing, [0.3])


def test_a_short_series_gets_wide_intervals():
    parts = [simulate_autoregression([0.5], 50, seed) for seed in range(8)]
    widths = [compute_half_width(cj.fit(LINE, part, **SOLVED), part) for part in parts]
    assert min(widths) > 1.3 and 1.645 < np.mean(widths) < 3


def test_a_slow_decay_to_the_mean_is_reported():
    values = simulate_autoregression([1.8, -0.9], 3000)
    model = cj.fit(cj.models.polynomial(2, 1), values, **SOLVED)
    assert np.ptp(cj.forecast(model, values, 60).values) > 1
    with pytest.warns(cj.DynamicsWarning, match="decayed to the mean"):
        cj.forecast(model, values, 180)


def test_r2_does_not_depend_on_a_stride_that_divides_the_day():
    hours = np.arange(6000)
    sunlight = np.maximum(np.sin(2 * np.pi * hours / 24), 0) * np.random.default_rng(0).uniform(
        0.5, 1, 6000
    )
    model = cj.fit(cj.models.polynomial(24, 1), sunlight[:3000], **SOLVED)
    daily, usual = (
        cj.evaluate(model, sunlight[3000:], 24, stride=stride).r2.mean() for stride in (24, 7)
    )
    assert daily == pytest.approx(usual, abs=0.03) and daily > 0.8


def test_messages_name_the_channel_and_a_remedy_that_works():
    x = np.random.default_rng(0).normal(size=100)
    with pytest.raises(ValueError, match="'offset' is constant to rounding"):
        cj.fit(LINE, pd.DataFrame({"x": x, "offset": (x + 0.1) - x}))
    with pytest.warns(cj.DynamicsWarning, match="1.9999") as caught:
        cj.simulate(cj.Map(lambda x: 2 * (0.5 - abs(x - 0.5)), [0.3]), 200)
    assert "float64" not in str(caught[0].message)
    assert (
        np.ptp(
            cj.simulate(cj.Map(lambda x: 1.9999 * (0.5 - abs(x - 0.5)), [0.3]), 200).values[-20:]
        )
        > 0.5
    )
