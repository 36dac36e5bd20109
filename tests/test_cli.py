import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.signal
import station
from matplotlib import pyplot

import chaosjax as cj
from chaosjax.cli.cache import prune_cache
from chaosjax.cli.main import main


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_simulate_fit_evaluate_forecast_and_analyse(capsys, tmp_path):
    main(
        [
            "simulate",
            "henon",
            "--steps",
            "900",
            "--transient",
            "50",
            "--set",
            "a=1.35",
            "-o",
            "all.csv",
            "--plot",
            "a.png",
        ]
    )
    truth = cj.simulate(cj.systems.henon(1.35), 900, transient=50)
    np.testing.assert_array_equal(cj.read_csv("all.csv").values, truth.values)
    cj.write_csv(truth[:600], "early.csv")
    main(
        [
            "fit",
            "early.csv",
            "--columns",
            "x",
            "--model",
            "polynomial",
            "-o",
            "model",
            "--plot",
            "loss.svg",
        ]
    )
    main(["forecast", "model", "early.csv", "--steps", "5", "-o", "ahead.csv", "--plot", "fan.png"])
    ahead = pd.read_csv("ahead.csv")
    np.testing.assert_allclose(ahead[["time", "x"]], np.c_[600:605, truth.values[600:605, 0]])
    assert (ahead["x_lower_90"] <= ahead["x_upper_90"]).all()
    capsys.readouterr()
    main(["evaluate", "model", "all.csv", "--horizon", "5", "-o", "scores.csv"])
    assert (
        "296 origins" in capsys.readouterr().out
        and pd.read_csv("scores.csv")["model"].max() < 1e-12
    )
    with pytest.raises(SystemExit, match="these very rows"):
        main(["evaluate", "model", "early.csv", "--horizon", "5"])
    main(["lyapunov", "model", "-o", "spectrum.csv"])
    assert pd.read_csv("spectrum.csv")["exponent"].sum() == pytest.approx(np.log(0.3))
    assert (tmp_path / "fan.png").read_bytes().startswith(b"\x89PNG")


def test_one_command_from_a_file_that_goes_on_with_what_is_known():
    frame = station.frame(rows=1203)
    truth = frame["y"].to_numpy()[-3:].copy()
    frame.iloc[-3:, :2] = np.nan
    frame.to_csv("station.csv", sep=";", decimal=",")
    main(
        [
            "forecast",
            "station.csv",
            "--covariates",
            "wind",
            "--known",
            "tide",
            "--steps",
            "3",
            "--budget",
            "8",
            "-o",
            "out.csv",
        ]
    )
    ahead = cj.read_csv("out.csv", "y")
    assert list(ahead.timestamps) == list(frame.index[-3:])
    np.testing.assert_allclose(ahead.values[:, 0], truth, atol=4 * station.NOISE)


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("fit data.csv -o data.csv", 5, "also an input"),
        ("fit data.csv -o link.csv", 5, "also an input"),
        ("fit data.csv -o nowhere/model", 5, "folder that exists"),
        ("simulate henon -o run.csv.gz", 5, "plain text"),
        ("fit data.csv -o /dev/fd/1", 5, "stream"),
        ("fit data.csv -o -", 5, "standard output"),
        ("fit data.csv -o model", 3, "Line 3.*--missing -200"),
        ("fit absent.csv -o model", 3, "absent.csv"),
        ("fit data.csv -o model --missing", 6, "too short"),
        ("fit data.csv -o model --model polynomial --hidden 3", 6, "not hidden"),
        ("lyapunov data.csv", 4, "not a chaosjax model"),
        ("simulate lorentz", 6, "lorenz"),
        ("simulate henon --x0 10 10", 8, "diverged"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(tmp_path, capsys, command, status, message):
    (tmp_path / "data.csv").write_text(text := "v\n1\n-200\n3\n4\n")
    (tmp_path / "link.csv").symlink_to("data.csv")
    with pytest.raises(SystemExit, match=message) as caught:
        main(command.split())
    assert capsys.readouterr().err.splitlines()[-1] == str(caught.value)
    assert caught.value.code == status and (tmp_path / "data.csv").read_text() == text


def run_command(capsys, command):
    capsys.readouterr()
    main(command.split())
    return capsys.readouterr().out


def test_a_scheduled_job(capsys):
    noise = scipy.signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=900))
    index = pd.date_range("2024-01-01", periods=900, freq="h", name="time")
    frame = pd.DataFrame({"v": 1e7 + noise}, index)
    frame.iloc[5], frame.iloc[-48:] = -9999, np.nan
    frame[:600].to_csv("early.csv", date_format="%d/%m/%Y %H:%M")
    frame.to_csv("all.csv")
    run_command(
        capsys, "fit early.csv --missing -9999 --model polynomial --horizon 4 --budget 0.1 -o model"
    )

    def forecast(options):
        return run_command(capsys, f"forecast model {options} --steps 6")

    fresh = pd.read_csv(io.StringIO(text := forecast("early.csv -o -")))
    half_widths = (fresh["v_upper_90"] - fresh["v_lower_90"]) / 2
    np.testing.assert_allclose(
        half_widths, 1.645 * np.cumsum(0.64 ** np.arange(6)) ** 0.5, rtol=0.25
    )
    assert text.splitlines()[1].split(",")[1] in forecast("early.csv") and not Path("-").exists()

    forecast("all.csv -o ahead.json")
    (first, *_) = json.loads(Path("ahead.json").read_text())
    assert first["time"] == (index[-1] + index.freq).isoformat()
    # After two blank days, the next hour is no better known than any other.
    assert (first["v_upper_90"] - first["v"]) == pytest.approx(1.645 / 0.6, rel=0.3)

    scores = json.loads(
        run_command(capsys, "evaluate model all.csv --horizon 2 --levels 0.9 --format json")
    )
    assert scores[0]["model overall"] == pytest.approx(1.32**0.5, rel=0.15)
    assert scores[0]["coverage_90 overall"] == pytest.approx(0.9, abs=0.07)

    before = cj.load("model")
    assert dict(before.history.read_options) == {"missing": ("-9999",), "dayfirst": True}
    run_command(capsys, "update model all.csv --budget 0.1")
    after, rows = cj.load("model"), cj.read_series("all.csv", missing=-9999).values
    assert [m.history.find_training_rows(rows).sum() for m in (before, after)] == [600, 852]
    assert after.history.stages[-1].name == "Adam, update" and "v_upper_90" in forecast("all.csv")


def test_a_forecast_that_blows_up_has_its_own_status_and_writes_nothing():
    growth = 1.02 ** np.arange(100)
    np.save("data.npy", growth)
    cj.save(cj.fit(cj.models.polynomial(1, 1), growth, horizon=1), "model")
    with pytest.raises(SystemExit, match="blew up") as caught:
        main(["forecast", "model", "data.npy", "--steps", "150", "-o", "ahead.csv"])
    assert caught.value.code == 8 and not Path("ahead.csv").exists()
    # The model's channel has no name, so it takes the column of values and not the time.
    pd.DataFrame({"time": 1.7e9 + np.arange(100), "value": growth}).to_csv("data.csv", index=False)
    main(["forecast", "model", "data.csv", "--steps", "1", "-o", "ahead.csv"])
    np.testing.assert_allclose(
        pd.read_csv("ahead.csv").iloc[0, :2], [1.7e9 + 100, 1.02**100], rtol=1e-12
    )


def test_the_future_file_is_read_with_the_same_options(capsys):
    frame = station.frame(rows=203)[["y", "tide"]].rename(columns={"tide": "прилив"})
    frame[:200].to_csv("data.csv", encoding="cp1251")
    frame[200:][["прилив"]].to_csv("future.csv", encoding="cp1251")
    data = cj.Series(frame[:200], known="прилив")
    cj.save(
        model := cj.fit(cj.models.polynomial(1, 1), data, horizon=3, forcing="teacher", budget=0.1),
        "model",
    )
    text = run_command(
        capsys, "forecast model data.csv --future future.csv --encoding cp1251 --steps 3 -o -"
    )
    np.testing.assert_allclose(
        pd.read_csv(io.StringIO(text))["y"], cj.forecast(model, data, 3, known=frame).values[:, 0]
    )


def test_the_compilation_cache_heals_and_has_a_size_limit(tmp_path):
    command = [sys.executable, "-m", "chaosjax", "simulate", "henon", "--steps", "3"]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PLATFORMS": "cpu"}
    environment["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    expected = subprocess.check_output(command, env=environment)
    entries = list(tmp_path.glob("*-cache"))
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:10])
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    sizes = [entry.stat().st_size for entry in entries]
    assert (done.stdout, done.stderr) == (expected, b"") and min(sizes) > 10
    prune_cache(tmp_path, sum(sizes) - 1)
    assert len(list(tmp_path.glob("*-cache"))) == len(entries) - 1


def test_the_installed_command_exits_non_zero():
    done = subprocess.run([sys.executable, "-m", "chaosjax", "fit"], capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.count("\n") == 1


def test_a_forecast_draws_every_column_and_names_an_unused_option(capsys):
    series = cj.simulate(cj.systems.henon(), 300)
    cj.write_csv(series, "data.csv")
    cj.save(cj.fit(cj.models.polynomial(1, 2), series, horizon=4), "model")
    main(["forecast", "model", "data.csv", "--steps", "4", "--budget", "1", "--plot", "fan.png"])
    assert [ax.get_ylabel() for ax in pyplot.gcf().axes] == ["x", "y"]
    assert "--budget is unused" in capsys.readouterr().err


def test_a_saved_classifier_is_no_forecaster():
    with pytest.raises(SystemExit, match="holds a Classifier"):
        main(["lyapunov", str(Path(__file__).parent / "saved" / "v1-cnn_classifier.cjx")])
