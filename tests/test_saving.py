import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import diffrax
import equinox as eqx
import jax
import numpy as np
import pytest
import station
import zoo
from hypothesis import given
from hypothesis import strategies as st

import chaosjax as cj
from chaosjax.io.codec import _own_code

RELEASED = Path(__file__).parent / "saved"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.v1"
    cj.save(zoo.build("lstm"), path)
    return path


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            text = name == "model.json"
            new.writestr(name, change(old.read(name).decode()) if text else old.read(name))
    return target


def test_a_new_process_forecasts_the_same_without_heavy_imports(saved):
    program = (
        "import sys, chaosjax as cj;"
        "print(cj.forecast(cj.load(sys.argv[1]), [0.1, 0.2, 0.3, 0.4], 3).values.tolist());"
        "assert not {'matplotlib', 'pandas'} & set(sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", program, saved], capture_output=True, check=True)
    expected = cj.forecast(zoo.build("lstm"), [0.1, 0.2, 0.3, 0.4], 3).values
    np.testing.assert_array_equal(json.loads(output.stdout), expected)
    assert os.listdir(saved.parent) == ["model.v1"]


def test_a_float64_file_runs_without_x64(saved):
    history = [0.1, 0.2, 0.3, 0.4]
    with jax.enable_x64(False), pytest.warns(UserWarning, match="rounded to float32"):
        values = cj.forecast(cj.load(saved), history, 3).values
    assert values.dtype == np.float32
    np.testing.assert_allclose(values, cj.forecast(zoo.build("lstm"), history, 3).values, atol=1e-5)


@pytest.mark.parametrize("name", [*zoo.BUILDERS, *zoo.PREDICTORS])
def test_files_of_format_version_1_still_run_the_same(name):
    """These files stand for what users hold: never write them again, only add new kinds."""
    model = cj.load(RELEASED / f"v1-{name}.cjx", custom=zoo.CUSTOM)
    expected = json.loads((RELEASED / "v1-runs.json").read_text())[name]
    single = name in zoo.PREDICTORS
    np.testing.assert_allclose(zoo.outputs(model), expected, atol=1e-4 if single else 1e-8)


@pytest.mark.parametrize("name", zoo.PREDICTORS)
def test_a_predictor_is_saved_whole(name, tmp_path):
    model = cj.load(RELEASED / f"v1-{name}.cjx")
    cj.save(model, tmp_path / "model")
    assert eqx.tree_equal(cj.load(tmp_path / "model"), model)


def test_no_two_saved_classes_share_a_name():
    names = [name for name, _ in _own_code()]
    assert len(names) == len(set(names))


def test_a_version_1_model_with_covariates_keeps_its_intervals():
    history, future = station.series(station.frame(rows=103)).split(100)
    result = cj.intervals(cj.load(RELEASED / "v1-station.cjx"), history, 3, 0.9, known=future)
    expected = json.loads((RELEASED / "v1-runs.json").read_text())["station"]
    np.testing.assert_allclose([result.lower, result.upper], expected)


def test_a_version_1_model_keeps_its_frequency_clock_bounds_and_training_rows():
    frame = station.frame(rows=400).tz_localize("Europe/Berlin")[["y"]]
    model = cj.load(RELEASED / "v1-zoned.cjx")
    result = cj.intervals(model, frame, 3, 0.9)
    expected = json.loads((RELEASED / "v1-runs.json").read_text())["zoned"]
    np.testing.assert_allclose([result.lower, result.upper], expected)
    assert model.roles.zone == "Europe/Berlin" and model.frequency.dt == 3600
    assert (
        model.bounds.upper[0] == 20 and model.history.find_training_rows(frame.values).sum() == 300
    )


@given(st.floats(0, 0.999), st.booleans())
def test_damage_is_refused_or_harmless(saved, tmp_path_factory, where, truncate):
    content, path = bytearray(saved.read_bytes()), tmp_path_factory.mktemp("damaged") / "hurt.cjx"
    position = int(where * len(content))
    content[position] ^= 0x10
    path.write_bytes(content[:position] if truncate else content)
    try:
        assert eqx.tree_equal(cj.load(path), zoo.build("lstm"))
    except cj.ModelFileError as error:
        assert "hurt.cjx" in str(error)


def test_a_newer_version_is_refused_by_name(saved, tmp_path):
    path = rewritten(saved, tmp_path / "new", lambda t: t.replace('"version": 1', '"version": 99'))
    with pytest.raises(cj.ModelFileError, match=r"new has format version 99.*newer"):
        cj.load(path)


@pytest.mark.parametrize("name", ["os.system", "builtins.eval", "subprocess.Popen"])
def test_a_file_cannot_name_other_code(saved, tmp_path, name):
    with pytest.raises(cj.ModelFileError):
        cj.load(rewritten(saved, tmp_path / "odd", lambda text: text.replace("LSTMCell", name)))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model"
    cj.save(cj.systems.henon(), path)
    before = path.read_bytes()

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        cj.save(cj.systems.lorenz(), path)
    assert path.read_bytes() == before and os.listdir(tmp_path) == ["model"]


def test_own_code_must_be_supplied_and_unchanged(tmp_path):
    def logistic(r):
        return cj.Map(lambda x: r * x * (1 - x), 0.3)

    cj.save(logistic(3.7), tmp_path / "own")
    with pytest.raises(ValueError, match="custom="):
        cj.load(tmp_path / "own")
    with pytest.raises(ValueError, match="something else"):
        cj.load(tmp_path / "own", custom=logistic(3.8))
    loaded = cj.load(tmp_path / "own", custom=logistic(3.7))
    assert cj.simulate(loaded, 2).values[1, 0] == pytest.approx(3.7 * 0.21)


def test_library_layers_and_solvers_need_no_custom(tmp_path):
    def network(inputs, outputs, key):
        return eqx.nn.MLP(inputs, outputs, 4, 1, jax.nn.gelu, key=key)

    for model in [
        zoo.untrained(cj.models.window(network, 2)),
        zoo.on_flow(cj.models.neural_ode(4, solver=diffrax.Tsit5())),
    ]:
        cj.save(model, tmp_path / "model")
        assert eqx.tree_equal(cj.load(tmp_path / "model"), model)
