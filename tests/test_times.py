"""The time axis: frequencies, zones, matching by index, and the clock of the calendar."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import chaosjax as cj
from chaosjax.core.trees import replace

FREQUENCIES = "ns us ms 250ms s min 5min h 6h bh D 3D B 2B W W-WED 2W SMS SME MS ME 2MS BMS BME"
FREQUENCIES = [
    *FREQUENCIES.split(),
    "QS",
    "QE",
    "QE-NOV",
    "BQS",
    "BQE",
    "YS",
    "YE",
    "YS-JUL",
    "BYS",
    "BYE",
]
FREQUENCIES += [
    "WOM-3FRI",
    "LWOM-MON",
    pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu"),
]
ZONES = [None, "UTC", "Europe/Berlin", "America/New_York", "Australia/Sydney", "Asia/Kolkata"]
DAY_SPELLINGS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%Y%m%d",
]
DAY_SPELLINGS += ["%A, %d %B %Y", "%d %b %y"]
CLOCK_SPELLINGS = [" %H:%M:%S", "T%H:%M:%S", " %I:%M:%S %p"]


def forecast_times(series, steps=3):
    return cj.forecast(cj.Map(lambda x: x, [0.0], dt=series.dt), series, steps).timestamps


def build_series(index):
    return pd.Series(np.random.default_rng(0).normal(size=len(index)), index, name="v")


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("times") / "table.csv"

    def read(text, *arguments, **options):
        path.write_text(text, "utf-8")
        return cj.read_series(path, *arguments, **options)

    return read


@settings(max_examples=300)
@given(
    frequency=st.sampled_from(FREQUENCIES),
    zone=st.sampled_from(ZONES),
    start=st.dates(datetime.date(1985, 1, 1), datetime.date(1995, 1, 1)),
    spelling=st.none()
    | st.tuples(st.sampled_from(DAY_SPELLINGS), st.sampled_from(CLOCK_SPELLINGS)),
    is_reversed=st.booleans(),
    has_gap=st.booleans(),
)
@example("h", "Europe/Berlin", datetime.date(1990, 9, 29), None, True, True)
def test_written_series_reads_back_with_the_next_times_of_pandas(
    read_text, frequency, zone, start, spelling, is_reversed, has_gap
):
    index = pd.date_range(start, periods=39, freq=frequency, tz=zone, unit="ns", name="date")
    expected = build_series(index[:36])
    if has_gap:
        expected.iloc[17] = np.nan
    written, options = expected.dropna()[:: -1 if is_reversed else 1], {}
    if spelling and not (index.microsecond.any() or index.nanosecond.any()):
        has_clock = bool((index != index.normalize()).any())
        written.index = written.index.strftime(spelling[0] + spelling[1] * has_clock)
        options = {"timezone": zone}
    try:
        series = read_text(written.to_csv(), **options)
    except ValueError as error:
        assert "day or the month first" in str(error) and "/%Y" in spelling[0]
        series = read_text(written.to_csv(), dayfirst=spelling[0][1] == "d", **options)
    np.testing.assert_array_equal(series.values[:, 0], expected)
    ahead = series.timeline.get_following(3, series.dt).timestamps
    # Offsets that never change in the file cannot show a later clock change.
    if zone and not options and len({stamp.utcoffset() for stamp in written.index}) == 1:
        ahead, index = (
            ahead.tz_localize(None),
            index.tz_convert(ahead.tz) if series.dt < 86_400 and frequency != "bh" else index,
        )
        index = index.tz_localize(None)
    assert list(ahead) == list(index[36:])


@pytest.mark.parametrize(
    "offset",
    [
        *FREQUENCIES,
        "24h",
        pd.offsets.Easter(),
        pd.offsets.FY5253(weekday=4),
        pd.DateOffset(months=1, day=30),
        pd.offsets.CustomBusinessDay(holidays=["2021-03-31"]),
        pd.offsets.BusinessHour(start="08:30", end="12:30"),
    ],
    ids=str,
)
def test_a_pandas_index_continues_on_its_own_frequency(offset):
    index = pd.date_range("2021-03-01", periods=23, freq=offset, tz="Europe/Berlin", unit="ns")
    series = cj.Series(build_series(index[:20]))
    assert list(series.timestamps) == list(index[:20]) and not series.timeline.uneven
    assert list(series.timeline.get_following(3, series.dt).timestamps) == list(index[20:])


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        ("2023-11-30 2023-12-30 2024-01-30", ["2024-02-29", "2024-03-30"]),
        ("2021-02-26 2021-03-31 2021-04-30 2021-05-28", ["2021-06-30", "2021-07-30"]),
        (
            "2024-02-20 2024-02-22 2024-02-23 2024-02-26 2024-02-27 2024-02-29 2024-03-01",
            ["2024-03-04", "2024-03-05"],
        ),
        (
            "2023-09-01T00:00+02:00 2023-10-01T00:00+02:00 2023-11-01T00:00+01:00",
            ["2023-12-01", "2024-01-01"],
        ),
        ("1659-01-01 1659-02-01 1659-03-01", ["1659-04-01", "1659-05-01"]),
        ("01-Dec-67 01-Dec-68 01-Dec-69", ["1970-12-01", "1971-12-01"]),
        ("01-Dec-98 01-Dec-99 01-Dec-00", ["2001-12-01", "2002-12-01"]),
        ("2024Q4 2024Q3 2024Q2", ["2025-01-01", "2025-04-01"]),
        ("2024-W05 2024-W04 2024-W03", ["2024-02-05", "2024-02-12"]),
        ("2025M01 2024M12 2024M11", ["2025-02-01", "2025-03-01"]),
        ("2025_Jan 2024_Dec 2024_Nov", ["2025-02-01", "2025-03-01"]),
        ("01/2025 12/2024 11/2024", ["2025-02-01", "2025-03-01"]),
        ("Jan-15 Dec-14 Nov-14", ["2015-02-01", "2015-03-01"]),
        ("202411 202412 202501", ["2025-02-01", "2025-03-01"]),
        ("2024.09 2024.10 2024.11 2024.12 2025.01", ["2025-02-01", "2025-03-01"]),
        ("2023364 2023365 2024001", ["2024-01-02", "2024-01-03"]),
        ("240228 240229 240301", ["2024-03-02", "2024-03-03"]),
        ("2023.3 2023.4 2024.1", ["2024-04-01", "2024-07-01"]),
        ("2000/01 2001/02 2002/03", ["2003-01-01", "2004-01-01"]),
        ("2024H2 2024H1 2023H2", ["2025-01-01", "2025-07-01"]),
        ("4Q24 3Q24 2Q24", ["2025-01-01", "2025-04-01"]),
        ("2024-01-08/2024-01-14 2024-01-01/2024-01-07", ["2024-01-15", "2024-01-22"]),
        ("24/01/30 24/01/31 24/02/01", ["2024-02-02", "2024-02-03"]),
        ("2024-03-08 2024-03-15 2024-03-22 2024-03-28", ["2024-04-05", "2024-04-12"]),
        ("202351 202352 202401", ["2024-01-08", "2024-01-15"]),
        ("2024123122 2024123123 2025010100", ["2025-01-01 01:00", "2025-01-01 02:00"]),
        ("01/11/2020 01/12/2020 01/01/2021", ["2021-02-01", "2021-03-01"]),
    ],
)
def test_calendar_steps_and_periods_are_continued(read_text, dates, expected):
    rows = (f"{date.replace('_', ' ')},{i}.5" for i, date in enumerate(dates.split()))
    series = read_text("\n".join(["date,v", *rows]))
    assert series.names == ("v",)
    assert list(forecast_times(series, 2).tz_localize(None)) == list(map(pd.Timestamp, expected))


def test_local_midnights_are_one_day_apart_and_keep_their_zone(read_text):
    index = pd.date_range("2021-10-10", "2022-03-29", tz="Europe/Berlin", name="date")
    series = read_text(build_series(index[:-4]).to_csv())
    assert series.dt == 86_400 and set(np.diff(series.time)) == {86_400}
    assert list(series.timestamps) == list(index[:-4]) and list(forecast_times(series, 4)) == list(
        index[-4:]
    )


def test_a_dateutil_zone_and_periods_print_and_continue():
    index = pd.date_range("2024-03-31", periods=8, freq="h", tz="dateutil/Europe/Berlin")
    series = cj.Series(build_series(index[:5]))
    assert "1 hour" in str(series) and list(forecast_times(series)) == list(index[5:])
    quarters = pd.period_range("2020Q1", periods=8, freq="Q")
    assert list(forecast_times(cj.Series(build_series(quarters[:5])))) == list(
        quarters[5:].to_timestamp()
    )


def test_clock_times_run_on_past_midnight(read_text):
    series = read_text("time,v\n23:40,1\n23:50,2\n00:00,3\n00:10,4")
    assert (series.dt, series.values[:, 0].tolist()) == (600, [1, 2, 3, 4])


@pytest.mark.parametrize("row", [0, 20, 39])
def test_a_mistyped_year_is_refused_by_line(read_text, row):
    dates = list(pd.date_range("2023-01-01", periods=40).strftime("%Y-%m-%d"))
    dates[row] = dates[row].replace("2023", "2032" if row else "2013")
    with pytest.raises(ValueError, match=rf"Lines (\d+ and )?{row + 2}\b"):
        read_text(build_series(dates).to_csv())


@pytest.mark.parametrize(
    ("text", "names", "dt"),
    [
        ("T,P\n291.1,1\n292.7,2\n290.4,3", ("T", "P"), 1),
        ("T,P\n293,1\n292,2\n291,3", ("T", "P"), 1),
        ("t,P\n291.1,1\n292.7,2\n290.4,3\n299,4\n280,5", ("t", "P"), 1),
        ("time_s,P\n0,1\n0.5,2\n1,3", ("P",), 0.5),
        ("P,t\n1,0\n2,0.5\n3,1", ("P",), 0.5),
        ("P,Time [ms]\n1,0\n2,4\n3,8", ("P",), 4),
        ("time,P\n200001,1\n200002,2\n200003,3", ("P",), 1),
        ("unix_time,P\n1700000000,1\n1700000060,2\n1700000120,3", ("P",), 60),
        ("year,month,min,P\n2024,1,5,1\n2024,2,7,2\n2024,3,6,3", ("min", "P"), 2_629_746),
        ("year,week,P\n2024,1,1\n2024,2,2\n2024,3,3", ("P",), 604_800),
        ("date,HR,P\n2024-01-01,60,1\n2024-01-02,72,2\n2024-01-03,65,3", ("HR", "P"), 86_400),
        ("pop,P\n2001101,1\n2001103,2\n2001110,3\n2001111,4\n2001125,5", ("pop", "P"), 1),
        ("Lat,52.5\ndate,P\n2024-01-01,1\n2024-01-02,2\n2024-01-03,3", ("P",), 86_400),
        ("reaction_time,P\n3,1\n1,2\n2,3", ("reaction_time", "P"), 1),
    ],
)
def test_a_column_is_time_only_on_evidence(read_text, text, names, dt):
    series = read_text(text)
    assert (series.names, series.dt) == (names, dt)
    assert series["P"].values[:3, 0].tolist() == [1, 2, 3]


def test_a_saved_model_skips_the_weekend_after_a_history_that_shows_none(tmp_path):
    data = build_series(pd.bdate_range("2024-01-01", "2024-06-28"))
    cj.save(
        cj.fit(cj.models.polynomial(1, 1), data, horizon=1, forcing="teacher"), tmp_path / "model"
    )
    week = data.loc[list(data.index[-5:])].rename_axis("date").reset_index().set_index("date")
    ahead = cj.forecast(cj.load(tmp_path / "model"), week, 2)
    assert list(ahead.timestamps) == list(pd.bdate_range("2024-07-01", periods=2))


def test_a_model_from_before_calendar_steps_keeps_its_weekend_gaps(tmp_path):
    data = build_series(pd.bdate_range("2024-01-01", "2024-06-28"))
    model = cj.fit(cj.models.polynomial(1, 1), data.asfreq("D"), horizon=1, forcing="teacher")
    cj.save(replace(model, frequency=None, adaptation=None), tmp_path / "model")
    expected = cj.forecast(model, data.asfreq("D"), 3).to_pandas()
    assert cj.forecast(cj.load(tmp_path / "model"), data, 3).to_pandas().equals(expected)


def test_covariates_are_matched_by_index():
    u = build_series(pd.date_range("2024-01-01", periods=30)).rename("u")
    y = 2 * u.rename("y")
    np.testing.assert_array_equal(cj.Series(y, known=u[::-1]).known["u"], u)
    np.testing.assert_array_equal(
        cj.Series(y[:27], known=u[3:]).known["u"], np.r_[[np.nan] * 3, u[3:27]]
    )
    y, u = y.reset_index(drop=True), u.reset_index(drop=True)
    np.testing.assert_array_equal(cj.Series(y[5:], known={"u": u[::-1]}).known["u"], u[5:])
    with pytest.raises(ValueError, match="matched by index, but has no row 0"):
        cj.Series(y[:27], known=u[3:])


def test_truth_is_matched_by_index():
    values, system = build_series(pd.RangeIndex(60)), cj.Map(lambda x: 0.5 * x, [0.0])
    expected = cj.evaluate(system, values[30:], 1).rmse
    for truth in values, values[::-1]:
        np.testing.assert_array_equal(
            cj.evaluate(system, values[30:], 1, truth=truth).rmse, expected
        )
    with pytest.raises(ValueError, match="matched by index"):
        cj.evaluate(system, values[30:], 1, truth=values[10:40])


def test_a_forecast_finds_its_rows_in_the_whole_covariate():
    u = build_series(pd.RangeIndex(220)).rename("u")
    y = (2 * u).rename("y")
    model = cj.fit(cj.models.polynomial(1, 1), cj.Series(y[:200], known=u), horizon=1)
    indexed, plain = (
        cj.Series(y[:200], known=u),
        cj.Series(y[:200].to_numpy(), known={"u": u[:200].to_numpy()}),
    )
    future = u[200:205].reset_index(drop=True)
    for history, known in [
        (indexed, u),
        (indexed[-9:], u[::-1]),
        (indexed, future),
        (plain, u),
        (plain, u[200:]),
        (plain[-9:], u),
        (plain[-90:], cj.Series(u.to_numpy(), names="u")),
    ]:
        np.testing.assert_allclose(
            cj.forecast(model, history, 5, known=known).values[:, 0], y[200:205], atol=1e-6
        )
    for history, known in [(plain[-2:], u), (indexed, u[:200])]:
        with pytest.raises(ValueError, match=r"index|no value"):
            cj.forecast(model, history, 5, known=known)


@pytest.mark.parametrize("start", ["2024-01-15", "2023-10-01"])
@pytest.mark.parametrize(("kind", "peak"), [("load", 8), ("sunlight", 13)])
def test_the_calendar_follows_the_local_clock_or_the_sun(start, kind, peak):
    index = pd.date_range(start, "2024-04-02 23:00", freq="h", tz="Europe/Berlin")
    if kind == "load":
        values = 5 + np.cos(2 * np.pi * (index.hour - 8) / 24)
    else:
        values = np.maximum(np.cos(2 * np.pi * (index.tz_convert("UTC").hour - 11) / 24), 0)
    data = values * (1 + 0.05 * build_series(index))
    options = {"horizon": 1, "forcing": "teacher", "calendar": True}
    model = cj.fit(cj.models.polynomial(1, 1), data[:"2024-03-20"], **options)
    for history in data, data.tz_convert("UTC"):
        ahead = cj.forecast(model, history, 24)
        assert ahead.timestamps.tz_convert("Europe/Berlin")[ahead.values.argmax()].hour == peak
