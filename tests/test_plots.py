import io

import numpy as np
import pytest
import zoo
from matplotlib import pyplot

import chaosjax as cj

HENON = cj.systems.henon()
SERIES = cj.simulate(HENON, 200)


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


def lines(figure):
    figure.savefig(io.BytesIO())
    return figure.axes[0].lines


def test_a_trajectory_shows_each_channel_under_its_literal_name():
    figure = cj.Series(SERIES.values, 0.5, [r"$\oops$", "_b"]).plot()
    np.testing.assert_array_equal(lines(figure)[1].get_xydata()[3], [1.5, SERIES.values[3, 1]])
    assert len(figure.axes[0].get_legend().get_texts()) == 2


def test_attractors_in_one_two_and_three_dimensions():
    x = SERIES.values[:, 0]
    np.testing.assert_array_equal(lines(cj.plot.attractor(x))[0].get_xydata(), np.c_[x[:-1], x[1:]])
    np.testing.assert_array_equal(lines(cj.plot.attractor(SERIES))[0].get_xydata(), SERIES.values)
    assert cj.plot.attractor(cj.simulate(cj.systems.lorenz(), 200)).axes[0].name == "3d"


def test_a_forecast_lines_up_with_the_truth():
    history, truth = SERIES.split(150)
    past, actual, predicted = lines(
        cj.plot.forecast(cj.forecast(HENON, history, 10), truth, history)
    )
    np.testing.assert_allclose(predicted.get_xydata(), actual.get_xydata(), atol=1e-10)
    assert past.get_xdata()[-1] == 0


def test_results_plot_their_own_numbers():
    skill = cj.evaluate(cj.systems.henon(1.399), SERIES, 10, exponent=0.5)
    np.testing.assert_array_equal(lines(skill.plot())[0].get_xydata()[1], [1.0, skill.r2[1]])
    history = zoo.build("polynomial").history
    np.testing.assert_array_equal(lines(history.plot())[1].get_ydata(), history.validation)
    spectrum = cj.lyapunov(HENON, 100)
    np.testing.assert_array_equal(lines(spectrum.plot())[0].get_ydata(), spectrum.exponents)
    assert lines(cj.equilibria(HENON).plot())[0].get_xdata()[0] == pytest.approx(-1.9237, abs=1e-4)
