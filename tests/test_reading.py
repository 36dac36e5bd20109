import sys

import numpy as np
import pandas as pd
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

import chaosjax as cj

STAMPS = pd.date_range("2024-01-12 22:00", periods=5, freq="h")
VALUES = [1.5, -0.25, np.nan, 1234.75, 7.0]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(text, *arguments, written_as="utf-8", **options):
        path.write_bytes(text.encode(written_as))
        return cj.read_series(path, *arguments, **options)

    return read


@given(
    separator=st.sampled_from(",;\t|"),
    comma=st.booleans(),
    date=st.sampled_from(
        [
            "%Y-%m-%d %H:%M",
            "%Y-%m-%dT%H:%M:%S",
            "%d/%m/%Y %H:%M",
            "%m/%d/%Y %I:%M %p",
            "%d.%m.%Y %H:%M",
            "%d %b %Y %H:%M",
            "%Y%m%d%H%M",
        ]
    ),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from(["", "Station 12\n\n", "# made 2024-02-01\n"]),
    gap=st.sampled_from(["", "NA", "#N/A"]),
    backwards=st.booleans(),
)
def test_every_way_of_saving_reads_the_same(
    read, separator, comma, date, encoding, newline, title, gap, backwards
):
    frame = pd.DataFrame({"Größe": VALUES, "note": "fine"}, STAMPS.rename("when"))
    options = {"sep": separator, "decimal": ",."[not comma], "date_format": date, "na_rep": gap}
    text = title + frame[:: -1 if backwards else 1].to_csv(**options) + 2 * separator + "\n"
    series = read(text.replace("\n", newline), "Größe", time="when", written_as=encoding)
    np.testing.assert_array_equal(series.values[:, 0], VALUES)
    assert list(series.timestamps) == list(STAMPS) and series.dt == 3600


@given(st.lists(st.floats(-1e6, 1e6).filter(lambda x: x != round(x)), min_size=3, max_size=20))
def test_what_is_written_reads_back_exactly(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("written") / "series.csv"
    cj.write_csv(cj.Series(values, 0.01, "=x"), path)
    series = cj.read_csv(path, missing=[])
    assert (series.values[:, 0].tolist(), series.dt, series.names) == (values, 0.01, ("=x",))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("year,month,day,hour,v\n2024,1,13,22,1\n2024,1,13,23,2\n2024,1,14,1,4", {}),
        ("2024 1 13 22 1\n2024 1 13 23 2\n2024 1 14 1 4", {"time": [0, 1, 2, 3]}),
        (
            "Date;Time;v;;\n13/01/2024;22.00.00;1;;\n13/01/2024;23.00.00;2;;\n14/01/2024;01.00.00;4;;",
            {},
        ),
        ("d,hour,v\n2024/01/13,2200,1\n2024/01/13,2300,2\n2024/01/14,100,4", {}),
        (
            "t,v\n(UTC),(m)\n2024-01-13 22:00,1\n2024-01-13 23:00,2\n"
            "2024-01-13 24:00,-200\n2024-01-14 01:00,4",
            {"missing": -200},
        ),
    ],
)
def test_time_in_several_columns_and_a_missing_hour(read, text, options):
    series = read(text, **options)
    np.testing.assert_array_equal(series.values[:, 0], [1, 2, np.nan, 4])
    assert str(series.timestamps[2]) == "2024-01-14 00:00:00"


def test_summer_time_is_undone(read):
    local = ["01:00", "02:00", "02:00", "03:00"]
    text = "t,v\n" + "".join(f"2024-10-27 {clock},{i}\n" for i, clock in enumerate(local))
    with pytest.raises(ValueError, match=r"Lines 3 and 4.*timezone"):
        read(text)
    zoned = read(text, timezone="Europe/Rome")
    offsets = read(zoned.to_pandas().to_csv())
    for series in zoned, offsets:
        assert (series.dt, series.values[:, 0].tolist()) == (3600, [0, 1, 2, 3])
        assert series.timestamps[0] == pd.Timestamp("2024-10-26 23:00Z")


def test_months_and_years(read):
    monthly = read("month,v\n2023-11-30,1\n2023-12-31,2\n2024-02-29,4")
    assert [str(stamp.date()) for stamp in monthly.timestamps[2:]] == ["2024-01-31", "2024-02-29"]
    assert str(monthly.timeline.get_following(1, monthly.dt).timestamps[0].date()) == "2024-03-31"
    yearly = read("YEAR,v\n1700,1\n1701,2\n1703,4")
    assert (yearly.dt, yearly.time.tolist(), yearly.names) == (1, [1700, 1701, 1702, 1703], ("v",))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1\n2\n3\n\n", [1, 2, 3]),
        ('sep=;\nv;note\n1;"two\nlines"\n2;x', [1, 2]),
        ("v,d\n-,\n1,25.01.2024\n2,26.01.2024", [1, 2]),
        ("NaN\n2\n3", [np.nan, 2, 3]),
        ("v\n1,5\n2,25\n3", [1.5, 2.25, 3]),
        ('v,w\n"1,234.5",1\n2,1', [1234.5, 2]),
        ("v;w\n1.234,5;1\n2;1", [1234.5, 2]),
    ],
)
def test_plain_columns_of_numbers(read, text, expected):
    np.testing.assert_array_equal(read(text, 0).values[:, 0], expected)


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        ("t,v\n01/02/2024,1\n02/02/2024,2", "Line 2.*dayfirst", {"dayfirst": True}),
        ("v;w\n1,234;1\n2,345;1", "Line 2.*decimal", {"decimal": ","}),
        ("1,5\n2,5\n3,5", "two columns or one", {"decimal": ","}),
        ("v,w\n1,1\nERR,1\n3,1", "Line 3.*'ERR'", {"missing": "ERR"}),
        ("v,w\n1,1\n-200,1\n3,1\n4,1", "Line 3.*missing=-200", {"missing": -200}),
        ("v,w\n1,1\n2,1\n3,1\n9999,1", "Line 5.*missing=9999", {"missing": []}),
        ("v\n1\n2\n\n3\n4", "Line 4 is blank", {"missing": ""}),
        ("t,v\n1,5\n2,6\n2,7", "Lines 3 and 4", {"time": []}),
        ("t,v\n2024-01-01,1\n2024-13-01,2", "Line 3", None),
        ("v,w\n1,1\n2,1\ninf,1", "Line 4", None),
        ("v,w\n1,1\n2,1,5\n3,1\n4,1", "Line 3", None),
        ("", "no numbers", None),
        ("v\n1\n########\n2", "Line 3", {"missing": "########"}),
        ("v,w\nabout 3,1.5\n2,2.5\n3,3.5", "Line 2", None),
        ("ERR\n1\n2", "Line 1.*'ERR'", {"missing": "ERR"}),
        ("v\n<0.5\n1\n2", "Line 2.*'<0.5'", {"missing": "<0.5"}),
        ("v\nfault\n1\n2", "Line 1 or line 2", {"columns": "v", "missing": "fault"}),
        ("v,w\n1,(2.1)\n2,3.5\n3,(1.0)", r"Line 2.*\(2.1\)", None),
        ("v,w\n1,2\n,\n3,4\n5,6", "Line 3 is blank", {"missing": ""}),
        ("time,v\n1,5\n3,6\n2,7\n4,8\n5,9", "Lines 3 and 4 are out of order", {"time": []}),
        (
            "t,v\n2024-01-01 10:00 EST,1\n2024-01-01 11:00 EST,2",
            "Line 2.*timezone",
            {"timezone": "EST"},
        ),
    ],
)
def test_doubt_gives_a_message_whose_remedy_works(read, text, message, remedy):
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        read(text)
    assert remedy is None or len(read(text, **remedy)) >= 2


def test_an_unknown_column_lists_the_others(read):
    with pytest.raises(ValueError, match=r"no column 'O3'.*\['a', 'b'\]"):
        read("a,b\n1,2\n3,4", "O3")


def test_a_name_is_never_taken_for_a_position(read):
    with pytest.raises(ValueError, match="no column 'x3'"):
        read("time,x1,x2,temp\n0,1,2,3\n1,4,5,6", "x3")
    assert read("1,2.5,3\n4,5,6", "x2").values[:, 0].tolist() == [3, 6]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# x y\n1.0e+00 2.5e+00\n3.0e+00 4.0e+00", {"x": [1, 3], "y": [2.5, 4]}),
        ("# x y\n1.0e+00,2.5e+00\n3.0e+00,4.0e+00", {"x": [1, 3], "y": [2.5, 4]}),
        ("a,b\n1,12.5%\n2,13%", {"a": [1, 2], "b": [12.5, 13]}),
        ('a,b\n1,"$1,200.50"\n2,$13.00', {"a": [1, 2], "b": [1200.5, 13]}),
        (",0,1\n0,5,6\n1,7,8", {"0": [5, 7], "1": [6, 8]}),
        ("0,1,2\n0.5,1.5,2.5\n0.1,1.1,2.1", {"0": [0.5, 0.1], "1": [1.5, 1.1], "2": [2.5, 2.1]}),
        ("0,1,2\n3,4,5\n6,7,8", {"x0": [0, 3, 6], "x1": [1, 4, 7], "x2": [2, 5, 8]}),
        ("date,2019,2020\n2024-01-01,1,2\n2024-01-02,3,4", {"2019": [1, 3], "2020": [2, 4]}),
        ("site,v\nMarket 1,5\nMarket 2,6", {"v": [5, 6]}),
        ("time,v\n1,5\n2,6\n2,6\n3,7", {"v": [5, 6, 7]}),
        ("time,v\n1,5\n\n# restart\n2,6\n,\n3,7", {"v": [5, 6, 7]}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(left out|read once|header or values)")
def test_no_value_is_dropped_or_misnamed(read, text, expected):
    assert {name: values.tolist() for name, values in read(text).by_name.items()} == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [("site,v\nA,5\nB,6", "'site'.*left out"), ("time,v\n1,5\n1,5\n2,6", "read once.*line 3")],
)
def test_what_is_left_out_is_named(read, text, message):
    with pytest.warns(UserWarning, match=message):
        read(text)


@pytest.mark.parametrize("suffix", [".csv.gz", ".xlsx", ".parquet", ".npy", ".npz", ".mat", ".wav"])
def test_each_format_reads_as_its_library_wrote_it(suffix, tmp_path):
    values, path = np.random.default_rng(0).normal(size=(40, 2)), tmp_path / f"recording{suffix}"
    frame = pd.DataFrame(values, pd.date_range("2024-01-01", periods=40, name="date"), ["a", "b"])
    arrays = {"time": 0.5 * np.arange(40), "a": values[:, 0], "b": values[:, 1]}
    write, dt, names = {
        ".csv.gz": (lambda: frame.to_csv(path), 86_400, "ab"),
        ".xlsx": (lambda: frame.to_excel(path, startrow=2, startcol=1), 86_400, "ab"),
        ".parquet": (lambda: frame.to_parquet(path), 86_400, "ab"),
        ".npy": (lambda: np.save(path, values), 1, ["x0", "x1"]),
        ".npz": (lambda: np.savez(path, **arrays), 0.5, "ab"),
        ".mat": (lambda: scipy.io.savemat(path, arrays), 0.5, "ab"),
        ".wav": (lambda: scipy.io.wavfile.write(path, 8000, values), 1 / 8000, ["x0", "x1"]),
    }[suffix]
    write()
    series = cj.read_series(path)
    np.testing.assert_allclose(series.values, values, rtol=1e-15)  # A workbook keeps 16 digits.
    assert (series.dt, series.names) == (dt, tuple(names))
    path.write_bytes(path.read_bytes()[:30])
    with pytest.raises(ValueError, match=path.name):
        cj.read_series(path)


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    (tmp_path / "book.xlsx").touch()
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ImportError, match=r"chaosjax\[excel\]"):
        cj.read_series(tmp_path / "book.xlsx")


def test_a_cell_array_is_a_list_of_series(data_folder):
    path = data_folder / "recordings/double_pendulum.mat"
    with pytest.raises(ValueError, match=r"Y_id \(26,\).*`key`"):
        cj.read_series(path)
    with pytest.warns(UserWarning, match="4 channels"):
        parts = cj.read_series(path, key="Y_vad")
    assert [(part.channels, part.dt) for part in parts] == [(4, 0.001)] * 4 and len(
        parts[0]
    ) == 2667


def test_to_pandas_and_back():
    frame = pd.DataFrame({"y": VALUES, "rain": 1.0, "tide": 2.0}, STAMPS.tz_localize("Asia/Tokyo"))
    series = cj.Series(frame, covariates="rain", known=["tide"])
    assert (series.names, list(series.covariates), list(series.known)) == (
        ("y",),
        ["rain"],
        ["tide"],
    )
    assert series.to_pandas().equals(frame.set_axis(frame.index.as_unit("us")))


@pytest.mark.parametrize(
    ("file", "options", "rows", "first", "gaps"),
    [
        ("laser/santafe_A_laser.txt", {}, 10_093, 86, 0),
        ("sunspots/sunspots_yearly_v1.csv", {}, 309, 5, 0),
        ("sunspots/SN_m_tot_V2.0.csv", {"columns": 3, "time": [0, 1]}, 3291, 96.7, 0),
        ("sunspots/SN_y_tot_V2.0.csv", {"columns": 1, "time": 0}, 321, 8.3, 0),
        ("ozone/PRSA_Data_Changping_20130301-20170228.csv", {"columns": "O3"}, 35_064, 85, 604),
        ("ozone/AirQualityUCI.csv", {"columns": "AH", "missing": -200}, 9357, 0.7578, 366),
        ("solar/surfrad_hourly_ghi_2023-2024.csv", {"columns": "dra"}, 17_544, 6.5, None),
        ("solar/inmet_central_brazil_hourly_2021-2024.csv", {}, 35_064, np.nan, 16_367),
        (
            "solar/INMET_CO_DF_A001_BRASILIA_01-01-2023_A_31-12-2023.CSV",
            {"columns": "RADIACAO GLOBAL (Kj/m²)"},
            8760,
            np.nan,
            4087,
        ),
    ],
)
def test_published_files(data_folder, file, options, rows, first, gaps):
    series = cj.read_csv(data_folder / file, **options)
    assert len(series) == rows and not series.timeline.uneven
    np.testing.assert_array_equal(series.values[0, 0], first)
    assert gaps in (None, np.isnan(series.values[:, 0]).sum())


@pytest.mark.parametrize("units", [",degC,%,W/m2", "UTC,°C,percent,W/m²"])
def test_a_row_of_units_is_not_the_header(units, tmp_path):
    lines = ["when,temp,rh,solar", units, "2024-03-01 00:00,4.5,92,0", "2024-03-01 01:00,3.7,96,1"]
    (tmp_path / "in.csv").write_text("\n".join(lines), "utf-8")
    assert cj.read_csv(tmp_path / "in.csv").names == ("temp", "rh", "solar")


def test_utf8_among_digits_is_read_as_utf8(tmp_path):
    lines = [f"2024-03-13 0{i}:00,{v},9{i}.6" for i, v in enumerate(["4.5", "3.7", "−3.2", "3.45"])]
    (tmp_path / "in.csv").write_text("\n".join(["time,temp,rh", *lines, ""]), "utf-8")
    assert cj.read_csv(tmp_path / "in.csv").values[2, 0] == -3.2
