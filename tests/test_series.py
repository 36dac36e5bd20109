import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import chaosjax as cj

VALUES = np.arange(60).reshape(20, 3)
SERIES = cj.Series(VALUES, dt=0.5, names=["a", "b", "c"])


def test_whole_numbers_become_floats_in_one_channel():
    series = cj.Series([1, 2, 3])
    assert (series.values.shape, series.values.dtype, series.dt) == ((3, 1), np.float64, 1.0)


@given(st.integers(-25, 25), st.integers(-25, 25), st.integers(1, 4))
def test_slicing_rows_agrees_with_numpy(start, stop, step):
    part = SERIES[start:stop:step]
    np.testing.assert_array_equal(part.values, VALUES[start:stop:step])
    assert part.dt == 0.5 * step


def test_channels_are_picked_by_name_or_position():
    assert SERIES[["c", "a"]].names == ("c", "a")
    np.testing.assert_array_equal(SERIES[2:5, -1].values, SERIES["c"].values[2:5])
    with pytest.raises(ValueError, match="no channel 'z'"):
        SERIES["z"]


@given(st.floats(0.05, 0.95))
def test_a_split_is_chronological_and_loses_nothing(fraction):
    train, test = SERIES.split(fraction)
    np.testing.assert_array_equal(np.concatenate([train.values, test.values]), VALUES)
    assert len(train) == round(20 * fraction)


def test_embedding_holds_earlier_values():
    embedded = cj.Series(np.arange(10), names="y").embed(3, delay=2)
    assert embedded.names == ("y", "y-2", "y-4")
    np.testing.assert_array_equal(embedded.values[0], [4, 2, 0])


@pytest.mark.parametrize(("frequency", "dt"), [("h", 3600), ("MS", 2629746), ("YE", 31556952)])
def test_pandas_gives_names_and_dt(frequency, dt):
    index = pd.date_range("2001-01-01", periods=20, freq=frequency, tz="UTC")
    series = cj.Series(pd.DataFrame(VALUES, index, ["a", "b", "c"]))
    assert (series.names, series.dt) == (("a", "b", "c"), pytest.approx(dt))


def test_missing_timestamps_become_gaps():
    index = pd.date_range("2001-01-01", periods=101, freq="h").delete(50)
    series = cj.Series(pd.Series(np.arange(100), index))
    np.testing.assert_array_equal(series.values[49:52, 0], [49, np.nan, 50])
    with pytest.raises(ValueError, match="unevenly spaced"):
        cj.fit(cj.models.mlp(2), cj.Series(np.arange(100), times=np.arange(1, 101) ** 1.1))


def test_noise_is_seeded_and_relative_to_each_channel():
    clean = cj.simulate(cj.systems.henon(), 20_000)
    noisy = cj.simulate(cj.systems.henon(), 20_000, noise=0.1, seed=3)
    ratio = (noisy.values - clean.values).std(axis=0) / clean.values.std(axis=0)
    np.testing.assert_allclose(ratio, 0.1, rtol=0.03)
    np.testing.assert_array_equal(noisy.values, clean.with_noise(0.1, seed=3).values)
    assert not np.array_equal(noisy.values, clean.with_noise(0.1, seed=4).values)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": np.zeros((2, 3, 4))}, "shape"),
        ({"values": ["1", "two"]}, "real numbers"),
        ({"values": [1j, 2]}, "real numbers"),
        ({"values": [1, 2], "dt": 0}, "positive"),
        ({"values": VALUES, "names": ["a", "a", "b"]}, "distinct"),
        ({"values": [1, 2, 3], "times": [0, 2, 1]}, "row 2"),
    ],
)
def test_bad_series_name_the_cause(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cj.Series(**arguments)


def test_the_shipped_sunspots_peak_in_1957():
    values = cj.datasets.sunspots().values[:, 0]
    assert (len(values), 1700 + values.argmax(), values.max()) == (309, 1957, 190.2)
